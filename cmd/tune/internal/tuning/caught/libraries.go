package caught

import (
	"path/filepath"
	"regexp"

	"lbtune/internal/symbol"
)

// LibraryError says that a kernel is one of a library that is shipped as machine code.
type LibraryError struct{ Library string }

func (e LibraryError) Error() string {
	return "it is " + e.Library + "'s own, and comes only as machine code, so there is nothing to tune"
}

// Unwrap gives ErrMachineCode.
func (e LibraryError) Unwrap() error { return ErrMachineCode }

// libraries are known by the names of their files. Some are linked statically or unpack their code at run time, so they are
// also known by their kernels' names. They are tried in order.
var libraries = []struct {
	name         string
	file, kernel *regexp.Regexp
}{
	{"cuDNN", regexp.MustCompile(`^libcudnn`), regexp.MustCompile(`^cudnn(::|_)|_s?cudnn(_|$)|^sm\d+_xmma_(fprop|dgrad|wgrad)|^(implicit|explicit)_convolve`)},
	{"cuBLAS", regexp.MustCompile(`^libcublas`), regexp.MustCompile(`^cublas\w*::|\bcublas[A-Z]\w+<|_cublas$|^nvjet_|^sm\d+_xmma_gemm|` +
		`^(maxwell|volta|turing|ampere)_\w*gemm|^(gemv2[NT]_kernel|gemvx::|gemmk1_kernel|magma_[sdcz]gemmEx)|^cutlass::Kernel2?<cutlass_\d+_`)},
	{"cuFFT", regexp.MustCompile(`^libcufft`), regexp.MustCompile(`^(regular|vector|multi_bluestein)_fft\w*<`)},
	{"cuSPARSE", regexp.MustCompile(`^libcusparse`), regexp.MustCompile(`^cusparse::`)},
	{"cuSOLVER", regexp.MustCompile(`^libcusolver`), regexp.MustCompile(`^cusolver\w*::`)},
	{"cuRAND", regexp.MustCompile(`^libcurand`), regexp.MustCompile(`^(gen_sequenced|generate_seed_pseudo)\w*<`)},
	{"cuTENSOR", regexp.MustCompile(`^libcutensor`), regexp.MustCompile(`^cutensor\w*::`)},
	{"NCCL", regexp.MustCompile(`^libnccl`), regexp.MustCompile(`^nccl(Dev)?Kernel_`)},
	{"TensorRT", regexp.MustCompile(`^libnvinfer`), regexp.MustCompile(`^trt_\w+_|_trt$`)},
	{"PyTorch", regexp.MustCompile(`^libtorch_`), regexp.MustCompile(`^(at|at_cuda_detail|c10|pytorch_flash)::|^fmha_cutlass[FB]_`)},
	{"TensorFlow", regexp.MustCompile(`^libtensorflow`), regexp.MustCompile(`^tensorflow::`)},
}

// LibraryIn names the library that a shared object is part of, or gives nothing.
func LibraryIn(file string) string {
	for _, l := range libraries {
		if l.file.MatchString(filepath.Base(file)) {
			return l.name
		}
	}
	return ""
}

// LibraryNaming gives the library that names its kernels so, or nothing. A program's own build may still hold such a kernel,
// as an extension of PyTorch does when it instantiates a template of PyTorch's.
func LibraryNaming(kernel string) string {
	name := symbol.Instance(kernel)
	for _, l := range libraries {
		if l.kernel.MatchString(name) {
			return l.name
		}
	}
	return ""
}
