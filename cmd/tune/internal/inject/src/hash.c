// Hashes. The first is XXH64 with seed 0, by its specification. It names chunks, and the tuner checks them against it.

static const uint64_t P1 = 0x9E3779B185EBCA87, P2 = 0xC2B2AE3D27D4EB4F, P3 = 0x165667B19E3779F9,
                      P4 = 0x85EBCA77C2B2AE63, P5 = 0x27D4EB2F165667C5;

static uint64_t rotate(uint64_t x, int bits) { return x << bits | x >> (64 - bits); }

static uint64_t mix(uint64_t state, uint64_t lane) { return rotate(state + lane * P2, 31) * P1; }

static uint64_t load_lane(const unsigned char *p, size_t size) {
  uint64_t lane = 0;
  memcpy(&lane, p, size);
  return lane;
}

uint64_t xxh64(const void *data, size_t size) {
  const unsigned char *p = data, *end = p + size;
  uint64_t h = P5;
  if (size >= 32) {
    uint64_t a = P1 + P2, b = P2, c = 0, d = -P1;
    for (; end - p >= 32; p += 32) {
      a = mix(a, load_lane(p, 8));
      b = mix(b, load_lane(p + 8, 8));
      c = mix(c, load_lane(p + 16, 8));
      d = mix(d, load_lane(p + 24, 8));
    }
    h = rotate(a, 1) + rotate(b, 7) + rotate(c, 12) + rotate(d, 18);
    const uint64_t lanes[] = {a, b, c, d};
    for (size_t i = 0; i < COUNT(lanes); i++) h = (h ^ mix(0, lanes[i])) * P1 + P4;
  }
  h += size;
  for (; end - p >= 8; p += 8) h = rotate(h ^ mix(0, load_lane(p, 8)), 27) * P1 + P4;
  for (; end - p >= 4; p += 4) h = rotate(h ^ load_lane(p, 4) * P1, 23) * P2 + P3;
  for (; p < end; p++) h = rotate(h ^ *p * P5, 11) * P1;
  h = (h ^ h >> 33) * P2;
  h = (h ^ h >> 29) * P3;
  return h ^ h >> 32;
}

// A sum with a term for each word and its place, so that the words which two buffers share cancel in the difference of their sums.
uint64_t sum_words(const void *data, size_t size) {
  uint64_t sum = 0;
  for (size_t i = 0; i < size; i += 8) {
    const unsigned char *word = (const unsigned char *)data + i;
    uint64_t term = mix(i * P5, size - i >= 8 ? load_lane(word, 8) : load_lane(word, size - i));
    sum += (term ^ term >> 32) * P3;
  }
  return sum;
}
