package caught

import "testing"

func TestALibraryIsKnownByItsFileOrItsKernels(t *testing.T) {
	for file, want := range map[string]string{
		"/usr/local/cuda/lib64/libcublasLt.so.13": "cuBLAS", "/env/torch/lib/libtorch_cuda.so": "PyTorch", "libcudnn_ops.so.9": "cuDNN",
		"/src/libcublas-tests/libmine.so": "", "": "",
	} {
		if got := LibraryIn(file); got != want {
			t.Errorf("%s: got %q, want %q", file, got, want)
		}
	}
	for kernel, want := range map[string]string{
		"ampere_sgemm_128x64_nn": "cuBLAS", "nvjet_hsh_256x128_64x4_1x2_h_bz_coopA_NNN": "cuBLAS",
		"sm90_xmma_gemm_f32f32_tf32f32_f32_nn_n_tilesize128x128x32_execute_kernel__5x_cublas": "cuBLAS",
		"sm90_xmma_fprop_implicit_gemm_f16f16_execute_kernel__5x_cudnn":                       "cuDNN",
		"_ZN2at6native29vectorized_elementwise_kernelILi4EEEvi":                               "PyTorch",
		"_Z5sgemmPf": "", "_ZN4flat4fillEv": "",
	} {
		if got := LibraryNaming(kernel); got != want {
			t.Errorf("%s: got %q, want %q", kernel, got, want)
		}
	}
}
