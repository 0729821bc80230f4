package caught

import "testing"

func TestALibraryIsKnownByItsFileOrItsKernels(t *testing.T) {
	const elementwise = "_ZN2at6native29vectorized_elementwise_kernelILi4EEEvi"
	for _, test := range []struct {
		kernel, file, want string
		sure               bool
	}{
		{"k", "/usr/local/cuda/lib64/libcublasLt.so.13", "cuBLAS", true},
		{elementwise, "/env/torch/lib/libtorch_cuda.so", "PyTorch", true},
		{"sm90_xmma_fprop_implicit_gemm_f16f16_execute_kernel__5x_cudnn", "/env/torch/lib/libtorch_cuda.so", "cuDNN", true},
		{"ampere_sgemm_128x64_nn", "/src/program", "cuBLAS", false},
		{"nvjet_hsh_256x128_64x4_1x2_h_bz_coopA_NNN", "", "cuBLAS", false},
		{elementwise, "/src/libcublas-tests/extension.so", "", false},
		{"ampere_gemm", "", "", false},
		{"_ZN4flat4fillEv", "", "", false},
	} {
		if got, sure := LibraryOf(test.kernel, test.file); got != test.want || sure != test.sure {
			t.Errorf("%+v: got %q, %v", test, got, sure)
		}
	}
}
