extern "C" __global__ void k(float* p) { *p = SCALE; }
