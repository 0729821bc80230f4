package caught

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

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
		`^(maxwell|volta|turing|ampere)_\w*gemm\w*_\d+x\d+|^(gemv2[NT]_kernel|gemvx::|gemmk1_kernel|magma_[sdcz]gemmEx)|^cutlass::Kernel2?<cutlass_\d+_`)},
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

// LibraryOf names the library that a kernel belongs to, or gives nothing. File is the program or shared object that holds the
// kernel, or empty. Sure is set where that file is a library's; otherwise the program's own build may yet have the source.
func LibraryOf(kernel, file string) (library string, sure bool) {
	name, file := symbol.Instance(kernel), filepath.Base(file)
	var byFile, byName string
	for _, l := range slices.Backward(libraries) {
		if l.file.MatchString(file) {
			byFile = l.name
		}
		if l.kernel.MatchString(name) {
			byName = l.name
		}
	}
	if byFile == "" && strings.Contains(file, ".so") { // such as an extension, which instantiates PyTorch's templates
		return "", false
	}
	return cmp.Or(byName, byFile), byFile != ""
}
