package disasm

import (
	"bytes"
	"compress/zlib"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/klauspost/compress/zstd"

	"lbtune/internal/cachedir"
	"lbtune/internal/elfimage"
	"lbtune/internal/fault"
	"lbtune/internal/toolchain"
)

// maxCodeBytes bounds one file of machine code, and one bundle once it is unpacked.
const maxCodeBytes = 2 << 30

// The first bytes of the files that hold machine code.
const (
	fatbinMagic     = "\x50\xed\x55\xba"
	archiveMagic    = "!<arch>\n"
	bundleMagic     = "__CLANG_OFFLOAD_BUNDLE__"
	compressedMagic = "CCOB"
)

// Object is one cubin or AMD code object.
type Object struct {
	// Arch is the target, such as sm_90 or gfx942, less Listing.Suffix. It need not be one that package gpu knows.
	Arch  string
	Image []byte
}

// Extract gives the machine code in a cubin, a fatbin, an AMD code object or bundle, or a host object,
// library or executable. A file with none is bad input.
func (t Tools) Extract(ctx context.Context, path string) ([]Object, error) {
	objects, err := t.extract(ctx, path)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", path, err)
	case len(objects) == 0:
		return nil, fault.Inputf("%s holds no GPU machine code: PTX and bitcode do not count, so build for a real architecture, and link -fgpu-rdc or -dlto objects first", path)
	}
	return objects, nil
}

func (t Tools) extract(ctx context.Context, path string) ([]Object, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, fault.Inputf("%w; check the path", errors.Unwrap(err))
	case !info.Mode().IsRegular():
		return nil, fault.Inputf("not a file: name a cubin, an object, an executable or a code object")
	case info.Size() > maxCodeBytes:
		return nil, fault.Inputf("larger than %d GiB: compare its objects one by one", maxCodeBytes>>30)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fault.Input(err)
	}
	begins := func(magic string) bool { return bytes.HasPrefix(data, []byte(magic)) }
	switch {
	case begins(fatbinMagic), begins(archiveMagic) && bytes.Contains(data, []byte(fatbinMagic)):
		return t.cubins(ctx, path)
	case begins(bundleMagic), begins(compressedMagic), begins(archiveMagic):
		return unbundle(data)
	case !begins(elf.ELFMAG):
		return nil, fault.Inputf("not machine code: name a cubin, an object, an executable or a code object, and compile a source first")
	}
	file, err := elfimage.Open(data)
	switch {
	case err != nil:
		return nil, fault.Inputf("the ELF file is damaged (%w): build it again", err)
	case file.Machine == elf.EM_CUDA || file.Machine == elf.EM_AMDGPU:
		o, err := newObject(data)
		return []Object{o}, err
	case file.Section(".nv_fatbin") != nil || file.Section("__nv_relfatbin") != nil:
		return t.cubins(ctx, path)
	case file.Section(".hip_fatbin") != nil:
		if data, err = file.Section(".hip_fatbin").Data(); err != nil {
			return nil, fault.Inputf("read .hip_fatbin: %w", err)
		}
		return unbundle(data)
	}
	return nil, nil
}

// cubins has cuobjdump unpack NVIDIA's containers, whose format is not published.
func (t Tools) cubins(ctx context.Context, path string) ([]Object, error) {
	cuobjdump, err := toolchain.CUDA("cuobjdump", t.Compiler)
	if err != nil {
		return nil, err
	}
	if path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	dir, remove, err := cachedir.Scratch("")
	if err != nil {
		return nil, err
	}
	defer func() { _ = remove() }() // the next run sweeps what is left
	said, err := run(ctx, dir, cuobjdump, "--extract-elf", "all", path)
	if err != nil {
		return nil, err
	}
	extracted := regexp.MustCompile(`(?m)^Extracting ELF file +\d+: (.*)$`).FindAllStringSubmatch(said, -1)
	if files, err := os.ReadDir(dir); err != nil || len(files) != len(extracted) {
		return nil, fmt.Errorf("%s named %d cubins and wrote %d: compare the objects one by one", cuobjdump, len(extracted), len(files))
	}
	objects := make([]Object, len(extracted))
	for i, m := range extracted {
		image, err := os.ReadFile(filepath.Join(dir, m[1]))
		if err != nil {
			return nil, err
		}
		if objects[i], err = newObject(image); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

var amdTarget = regexp.MustCompile(`amdgcn-amd-amdhsa--(gfx[0-9a-z-]+(?::\w+[+-])*)`)

func newObject(image []byte) (Object, error) {
	file, err := elfimage.Open(image)
	if err != nil {
		return Object{}, fault.Inputf("a piece of its machine code is damaged: build it again")
	}
	if file.Machine == elf.EM_AMDGPU {
		if note := file.Section(".note"); note != nil {
			data, _ := note.Data() // a damaged note has no target, which is reported below
			if m := amdTarget.FindSubmatch(data); m != nil {
				return Object{string(m[1]), image}, nil
			}
		}
		return Object{}, fault.Inputf("the AMD code object names no target: build it as version 4 or later")
	}
	return Object{fmt.Sprintf("sm_%d", elfimage.Capability(image)), image}, nil
}

var errBundle = fault.Inputf("its offload bundle is damaged: build it again")

// unbundle reads the clang offload bundles in data, where a linker has put one for each translation unit.
func unbundle(data []byte) ([]Object, error) {
	var objects []Object
	for len(data) > 0 {
		var found []Object
		var err error
		size := 1
		switch {
		case data[0] != bundleMagic[0] && data[0] != compressedMagic[0]:
		case bytes.HasPrefix(data, []byte(bundleMagic)) && !bytes.HasPrefix(data[len(bundleMagic):], []byte("h")): // not a section's name
			found, size, err = readBundle(data)
		case bytes.HasPrefix(data, []byte(compressedMagic)) && len(data) > 32 && data[5] == 0:
			found, size, err = readCompressed(data)
		}
		if err != nil {
			return nil, err
		}
		objects, data = append(objects, found...), data[size:]
	}
	return objects, nil
}

// readBundle reads a count and then each entry's offset, size, length of name and name.
func readBundle(data []byte) (objects []Object, end int, err error) {
	total, at := uint64(len(data)), uint64(len(bundleMagic))+8
	if at > total {
		return nil, 0, errBundle
	}
	for range le.Uint64(data[at-8:]) {
		if total-at < 24 {
			return nil, 0, errBundle
		}
		offset, size, length := le.Uint64(data[at:]), le.Uint64(data[at+8:]), le.Uint64(data[at+16:])
		if at += 24; offset > total || size > total-offset || length > total-at {
			return nil, 0, errBundle
		}
		name, image := string(data[at:at+length]), data[offset:offset+size]
		at, end = at+length, max(end, int(offset+size))
		if strings.Contains(name, "amdgcn") && bytes.HasPrefix(image, []byte(elf.ELFMAG)) {
			o, err := newObject(image)
			if err != nil {
				return nil, 0, err
			}
			objects = append(objects, o)
		}
	}
	return objects, max(end, int(at)), nil
}

// readCompressed reads the magic, a version, a method, the packed and plain sizes, a hash and the data.
// The sizes have 32 bits in version 2 and 64 in version 3.
func readCompressed(data []byte) (objects []Object, end int, err error) {
	const zlibMethod = 0
	var size, start uint64
	switch version := le.Uint16(data[4:]); version {
	case 2:
		size, start = uint64(le.Uint32(data[8:])), 24
	case 3:
		size, start = le.Uint64(data[8:]), 32
	default:
		return nil, 0, fault.Inputf("its offload bundle is compressed in format %d, and only 2 and 3 are read: build without --offload-compress", version)
	}
	if size < start || size > uint64(len(data)) {
		return nil, 0, errBundle
	}
	var r io.ReadCloser
	if packed := bytes.NewReader(data[start:size]); le.Uint16(data[6:]) == zlibMethod {
		r, err = zlib.NewReader(packed)
	} else if d, zstdErr := zstd.NewReader(packed); zstdErr == nil {
		r = d.IOReadCloser()
	}
	if err != nil || r == nil {
		return nil, 0, errBundle
	}
	defer r.Close()
	plain, err := io.ReadAll(io.LimitReader(r, maxCodeBytes))
	if err != nil || !bytes.HasPrefix(plain, []byte(bundleMagic)) {
		return nil, 0, errBundle
	}
	objects, _, err = readBundle(plain)
	return objects, int(size), err
}
