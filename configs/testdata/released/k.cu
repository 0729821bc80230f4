__global__ void k(float *out, const float *in, int n) { out[threadIdx.x] = in[n]; }
