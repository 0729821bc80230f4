// Package capture reads captured launches.
//
// A capture is a JSON manifest beside a folder "data" of chunks, each named by the XXH64 of its bytes, so
// that the captures of one run store equal data once. The injection library writes the manifest last.
// Open checks that every chunk is there and Verify checks its bytes, so a damaged capture is never replayed.
package capture

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"lbtune/gpu"
	"lbtune/internal/fault"
)

const (
	// ChunkBytes is the size of every chunk but the last of a region.
	ChunkBytes = 2 << 20
	// Extension ends the name of a manifest.
	Extension = ".capture"
	// DataFolder lies beside a manifest and holds its chunks.
	DataFolder = "data"

	format  = "lbtune capture"
	version = 1

	maxManifestBytes = 256 << 20 // room for a million allocations
	addressLimit     = 1 << 57   // of 5-level paging
	attributeBytes   = 64        // of the driver's CUlaunchAttributeValue
	recapture        = "run `tune app` to capture it again"
)

// Capture is one launch, with the memory that it could reach.
type Capture struct {
	Path string `json:"-"`

	Symbol, Arch string
	Shape
	Params []Bytes
	// The attributes, the limits and the cache preference go by the driver's own numbers.
	LaunchAttributes   map[int]Bytes  `json:"launch_attributes"`
	FunctionAttributes map[int]int    `json:"function_attributes"`
	Limits             map[int]uint64 `json:"limits"`
	CacheConfig        int            `json:"cache_config"`

	// Regions are in the order of their addresses, and do not overlap.
	Regions []Region
	// OmittedBytes is the program's device memory that no visible pointer led to.
	OmittedBytes uint64 `json:"omitted_bytes"`
}

// Shape is a gpu.Launch as the injection library writes it.
type Shape struct {
	Block, Grid gpu.Dim
	SharedBytes int `json:"shared_bytes"`
	Cooperative bool
}

// Launch gives the shape in the common vocabulary.
func (s Shape) Launch() gpu.Launch { return gpu.Launch(s) }

// Kind is where a region lived in the program.
type Kind string

// The kinds of region.
const (
	Device  Kind = "device"
	Managed Kind = "managed"
	Host    Kind = "host"   // pinned or registered host memory
	Global  Kind = "global" // a __device__, __constant__ or __managed__ variable
)

// Region is one allocation or global.
type Region struct {
	Kind Kind
	// Name is the symbol of a global.
	Name          string
	Address, Size uint64
	// Before and After are the region's chunks when the kernel started and when it ended.
	Before, After []Hash
}

// Holds reports whether address lies in r.
func (r *Region) Holds(address uint64) bool { return address-r.Address < r.Size }

func (r *Region) String() string {
	if r.Kind == Global {
		return "the global " + r.Name
	}
	return fmt.Sprintf("the %d-byte buffer at %#x", r.Size, r.Address)
}

// chunkSize gives the bytes of the chunk with that index.
func (r *Region) chunkSize(i int) int { return int(min(r.Size-uint64(i)*ChunkBytes, ChunkBytes)) }

// Hash names a chunk by its content.
type Hash uint64

// Sum gives the name of a chunk.
func Sum(data []byte) Hash { return Hash(xxhash.Sum64(data)) }

func (h Hash) String() string { return fmt.Sprintf("%016x", uint64(h)) }

// MarshalText gives sixteen hexadecimal digits.
func (h Hash) MarshalText() ([]byte, error) { return []byte(h.String()), nil }

// UnmarshalText reads hexadecimal digits.
func (h *Hash) UnmarshalText(text []byte) error {
	n, err := strconv.ParseUint(string(text), 16, 64)
	*h = Hash(n)
	return err
}

// Bytes is binary data, which a manifest holds in hexadecimal.
type Bytes []byte

// MarshalText gives two hexadecimal digits a byte.
func (b Bytes) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, b), nil }

// UnmarshalText reads two hexadecimal digits a byte.
func (b *Bytes) UnmarshalText(text []byte) (err error) {
	*b, err = hex.AppendDecode(nil, text)
	return err
}

// Open reads a manifest and checks that all of its chunks are there.
func Open(path string) (*Capture, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fault.Inputf("%w: %s", err, recapture)
	}
	defer f.Close()
	c, err := parse(io.LimitReader(f, maxManifestBytes))
	if err != nil {
		return nil, fault.Inputf("%s %w", path, err)
	}
	c.Path = path
	return c, c.checkPresent()
}

func parse(r io.Reader) (*Capture, error) {
	var manifest struct {
		Format  string
		Version int
		Capture
	}
	err := json.NewDecoder(r).Decode(&manifest)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return nil, fmt.Errorf("is truncated: %s", recapture)
	case manifest.Format != format:
		return nil, fmt.Errorf("is not a capture: name a %s file that `tune app` wrote", Extension)
	case manifest.Version != version:
		return nil, fmt.Errorf("is a capture of version %d, and this program reads version %d: %s", manifest.Version, version, recapture)
	case err == nil:
		err = manifest.validate()
	}
	if err != nil {
		return nil, fmt.Errorf("is damaged (%w): %s", err, recapture)
	}
	return &manifest.Capture, nil
}

func (c *Capture) validate() error {
	if c.Symbol == "" || slices.Min(c.Block[:]) < 1 || slices.Min(c.Grid[:]) < 1 {
		return errors.New("it lacks a kernel, a block or a grid")
	}
	if slices.ContainsFunc(c.Params, func(p Bytes) bool { return len(p) == 0 }) {
		return errors.New("a parameter is empty")
	}
	for id, value := range c.LaunchAttributes {
		if len(value) > attributeBytes {
			return fmt.Errorf("launch attribute %d is too long", id)
		}
	}
	slices.SortFunc(c.Regions, func(a, b Region) int { return cmp.Compare(a.Address, b.Address) })
	var end uint64
	for i := range c.Regions {
		r := &c.Regions[i]
		chunks := (r.Size + ChunkBytes - 1) / ChunkBytes
		switch {
		case !slices.Contains([]Kind{Device, Managed, Host, Global}, r.Kind) || (r.Kind == Global) != (r.Name != ""):
			return fmt.Errorf("%s is of no known kind", r)
		case r.Size == 0 || max(r.Address, r.Size) >= addressLimit || r.Address < end:
			return fmt.Errorf("%s is empty, out of range or overlaps another", r)
		case uint64(len(r.Before)) != chunks || uint64(len(r.After)) != chunks:
			return fmt.Errorf("%s lacks chunks", r)
		}
		end = r.Address + r.Size
	}
	return c.Launch().Validate()
}

// Bytes gives the size of all regions, and of the chunks among them that the kernel changed.
func (c *Capture) Bytes() (all, written uint64) {
	for _, r := range c.Regions {
		all += r.Size
		for i := range r.Before {
			if r.Before[i] != r.After[i] {
				written += uint64(r.chunkSize(i))
			}
		}
	}
	return all, written
}
