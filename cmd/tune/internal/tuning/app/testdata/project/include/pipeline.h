#pragma once
#include <cstdint>

struct Node {
  const Node* next;
  float value;
};

__device__ float weigh(float sum, float value);

void scan(const int16_t* in, int16_t* out, int count);
