package inject

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"

	"lbtune/gpu"
)

// bundle is clang's offload bundle, which has a code object for each target of a unit.
type bundle struct {
	entries []bundleEntry
	// The rest is only in a bundle that tune has written. Device is the target ID of the GPU that runs its first entry. Names gives, for
	// each of the program's kernels and variables, the name that this code has for it. See src/hip/bundle.c.
	device string
	names  map[string]string
}

type bundleEntry struct {
	// id reads like hipv4-amdgcn-amd-amdhsa--gfx942:xnack-.
	id   string
	code []byte
}

// target is empty for the host's entry, and for SPIR-V.
func (e bundleEntry) target() string {
	if at := strings.Index(e.id, "-gfx"); at >= 0 {
		return e.id[at+1:]
	}
	return ""
}

const (
	bundleMagic, compressedMagic, namesMagic = "__CLANG_OFFLOAD_BUNDLE__", "CCOB", "lbtune names\x00"
	// deviceKey stands for the device among the names.
	deviceKey = "(device)"
	// A code object starts on a page of its own.
	bundleAlignment = 4096
)

var (
	le               = binary.LittleEndian
	errDamagedBundle = errors.New("the offload bundle is damaged or cut short: build the program again")
)

func readBundle(data []byte) (b bundle, err error) {
	if bytes.HasPrefix(data, []byte(compressedMagic)) {
		if data, err = decompressBundle(data); err != nil {
			return b, fmt.Errorf("decompress an offload bundle: %w", err)
		}
	}
	rest, ok := bytes.CutPrefix(data, []byte(bundleMagic))
	if !ok || len(rest) < 8 {
		return b, errDamagedBundle
	}
	count := le.Uint64(rest)
	for rest = rest[8:]; count > 0; count-- {
		if len(rest) < 24 {
			return b, errDamagedBundle
		}
		offset, size, length := le.Uint64(rest), le.Uint64(rest[8:]), le.Uint64(rest[16:])
		if rest = rest[24:]; length > uint64(len(rest)) || offset > uint64(len(data)) || size > uint64(len(data))-offset {
			return b, errDamagedBundle
		}
		b.entries, rest = append(b.entries, bundleEntry{string(rest[:length]), data[offset:][:size]}), rest[length:]
	}
	b.names = map[string]string{}
	if list, ok := bytes.CutPrefix(rest, []byte(namesMagic)); ok {
		list, _, _ = bytes.Cut(list, []byte{0, 0})
		for words := strings.Split(string(list), "\x00"); len(words) > 1; words = words[2:] {
			b.names[words[0]] = words[1]
		}
	}
	b.device = b.names[deviceKey]
	delete(b.names, deviceKey)
	return b, nil
}

// decompressBundle reads versions 2 and 3. After the magic they have the version, the method, two sizes and a hash.
func decompressBundle(data []byte) ([]byte, error) {
	const zlibMethod, mostBytes = 0, 16 << 30
	header := 24
	if len(data) >= header && le.Uint16(data[4:]) > 2 {
		header = 32
	}
	if len(data) < header {
		return nil, errDamagedBundle
	}
	var plain io.ReadCloser
	if packed := bytes.NewReader(data[header:]); le.Uint16(data[6:]) == zlibMethod {
		r, err := zlib.NewReader(packed)
		if err != nil {
			return nil, err
		}
		plain = r
	} else {
		r, err := zstd.NewReader(packed, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		plain = r.IOReadCloser()
	}
	defer plain.Close()
	return io.ReadAll(io.LimitReader(plain, mostBytes))
}

// runOn puts first the entry that a GPU takes, which is its own processor's before a generic one. It reports whether there is one.
func (b *bundle) runOn(device string) bool {
	here, err := gpu.Lookup(device)
	chosen := -1
	for i, e := range b.entries {
		if target, unknown := gpu.Lookup(e.target()); err == nil && unknown == nil && gpu.Runs(here, target) && (chosen < 0 || gpu.Chip(e.target()) == gpu.Chip(device)) {
			chosen = i
		}
	}
	if b.device = device; chosen >= 0 {
		b.entries[0], b.entries[chosen] = b.entries[chosen], b.entries[0]
	}
	return chosen >= 0
}

// bytes never compresses.
func (b bundle) bytes() []byte {
	names := []byte(namesMagic + deviceKey + "\x00" + b.device + "\x00")
	for _, name := range slices.Sorted(maps.Keys(b.names)) {
		names = fmt.Appendf(names, "%s\x00%s\x00", name, b.names[name])
	}
	out := le.AppendUint64([]byte(bundleMagic), uint64(len(b.entries)))
	var offsets []int
	for _, e := range b.entries {
		offsets, out = append(offsets, len(out)), append(out, make([]byte, 8)...)
		out = append(le.AppendUint64(le.AppendUint64(out, uint64(len(e.code))), uint64(len(e.id))), e.id...)
	}
	out = append(append(out, names...), 0)
	for i, e := range b.entries {
		out = append(out, make([]byte, -len(out)&(bundleAlignment-1))...)
		le.PutUint64(out[offsets[i]:], uint64(len(out)))
		out = append(out, e.code...)
	}
	return out
}
