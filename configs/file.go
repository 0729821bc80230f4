package configs

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"lbtune/internal/fspath"
)

// readFileHeader points a at its file, and takes from the file the type and count that the job left out.
func (a *Arg) readFileHeader(r record, names scope) {
	file := r.get("file")
	a.Data = Data{Fill: FillFile, File: file.path(), Offset: r.get("offset").integer(names)}
	head, size, err := readHead(a.Data.File)
	switch {
	case err != nil:
	case bytes.HasPrefix(head, npyMagic):
		r.forbid("a .npy file", "offset")
		err = a.fitNPY(head, size)
	case bytes.HasPrefix(head, []byte("PK\x03\x04")), strings.EqualFold(filepath.Ext(a.Data.File), ".npy"):
		err = errors.New("it is not a .npy file; save one array with numpy.save")
	case a.Type == "":
		r.get("type").required("float32")
	default:
		err = a.fitRaw(size, r.has("offset"))
	}
	if err != nil {
		file.failf("file %s: %v", file.text(), err)
	}
}

// readHead gives the size of a file, and enough of its start to hold any .npy header.
func readHead(path string) ([]byte, int64, error) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil, 0, errors.New("it is not a plain file; name a raw or .npy file")
	}
	head, err := fspath.Head(path, 1<<16)
	return head, info.Size(), err
}

// fitRaw checks a raw file's size. With an offset, the buffer may be a part of it.
func (a *Arg) fitRaw(size int64, part bool) error {
	element, available := int64(a.Type.Size()), size-a.Data.Offset
	switch {
	case a.Data.Offset < 0 || available <= 0:
		return fmt.Errorf("it has %d bytes, so none at offset %d", size, a.Data.Offset)
	case a.Count == 0 && available%element != 0:
		return fmt.Errorf("its %d bytes are not a whole number of %s; check the type", available, a.Type)
	case a.Count == 0:
		a.Count = available / element
	case available < a.Bytes():
		return fmt.Errorf("it has %d bytes, but %d of %s take %d; check the type and count", available, a.Count, a.Type, a.Bytes())
	case available > a.Bytes() && !part:
		return fmt.Errorf("it has %d bytes, but %d of %s take %d; check the type and count, or add `offset: 0` to use a part",
			available, a.Count, a.Type, a.Bytes())
	}
	return nil
}

func (a *Arg) fitNPY(head []byte, size int64) error {
	h, err := parseNPY(head)
	if err != nil {
		return err
	}
	// NumPy has no bfloat16, so its users save it as two opaque or unsigned bytes.
	if a.Type == BFloat16 && (h.dtype == "V2" || h.dtype == "u2") {
		h.element = BFloat16
	}
	switch {
	case h.element == "":
		return fmt.Errorf("its dtype %s is not one that a kernel takes; convert it with astype, or add `type: bfloat16` if it is that", h.dtype)
	case cmp.Or(a.Type, h.element) != h.element:
		return fmt.Errorf("it holds %s, not %s; convert it with astype, or change the type", h.element, a.Type)
	case cmp.Or(a.Count, h.count) != h.count:
		return fmt.Errorf("it holds %d elements, not %d; change the count or leave it out", h.count, a.Count)
	}
	a.Type, a.Count, a.Data.Offset = h.element, h.count, h.offset
	if size-h.offset < a.Bytes() {
		return fmt.Errorf("it is cut short, with %d of %d bytes of data; save it again", size-h.offset, a.Bytes())
	}
	return nil
}

// npyHeader describes the array in a NumPy file. A complex number counts as two elements.
type npyHeader struct {
	dtype         string
	element       Type
	count, offset int64
}

var (
	npyMagic   = []byte("\x93NUMPY")
	npyDescr   = regexp.MustCompile(`['"]descr['"]\s*:\s*['"]([<>|=]?)([^'"]*)['"]`)
	npyFortran = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*True`)
	npyShape   = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([\d\s,]*)\)`)
	npyTypes   = map[string]Type{
		"b1": Bool, "i1": Int8, "i2": Int16, "i4": Int32, "i8": Int64, "u1": Uint8, "u2": Uint16, "u4": Uint32, "u8": Uint64,
		"f2": Float16, "f4": Float32, "f8": Float64, "c8": Float32, "c16": Float64,
	}
	errNPYHeader = errors.New("its header is damaged or describes records; save a plain array with numpy.save")
)

func parseNPY(head []byte) (npyHeader, error) {
	if len(head) < 12 || head[6] < 1 || head[6] > 3 {
		return npyHeader{}, errNPYHeader
	}
	start, length := int64(10), int64(binary.LittleEndian.Uint16(head[8:]))
	if head[6] > 1 {
		start, length = 12, int64(binary.LittleEndian.Uint32(head[8:]))
	}
	if start+length > int64(len(head)) {
		return npyHeader{}, errNPYHeader
	}
	text := string(head[start : start+length])
	descr, shape := npyDescr.FindStringSubmatch(text), npyShape.FindStringSubmatch(text)
	if descr == nil || shape == nil {
		return npyHeader{}, errNPYHeader
	}
	h := npyHeader{dtype: descr[2], element: npyTypes[descr[2]], count: 1, offset: start + length}
	if strings.HasPrefix(h.dtype, "c") {
		h.count = 2
	}
	longAxes := 0
	for field := range strings.FieldsSeq(strings.ReplaceAll(shape[1], ",", " ")) {
		axis, err := strconv.ParseInt(field, 10, 64)
		if err != nil || axis == 0 || axis > maxBufferBytes/h.count {
			return h, fmt.Errorf("its shape (%s) is empty or too large", shape[1])
		}
		h.count, longAxes = h.count*axis, longAxes+int(truth(axis > 1))
	}
	switch {
	case descr[1] == ">":
		return h, errors.New("it is big-endian; save a.astype(a.dtype.newbyteorder('<'))")
	case longAxes > 1 && npyFortran.MatchString(text):
		return h, errors.New("it is in Fortran order; save numpy.ascontiguousarray(a) for a row-major kernel, or a.T for a column-major one")
	}
	return h, nil
}
