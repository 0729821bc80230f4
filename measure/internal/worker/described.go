package worker

import (
	"bytes"

	"lbtune/configs"
	"lbtune/measure/internal/driver"
)

// fence is the contents of the memory after each buffer, which shows a write past the buffer's end.
var fence = bytes.Repeat([]byte{0xa5}, 4<<10)

// describe allocates the memory of a launch that a job file describes.
func (b *bench) describe(c configs.Workload) (*workload, error) {
	w := &workload{name: c.Name, launch: c.Launch, tolerance: c.Tolerance}
	for _, arg := range c.Args {
		if arg.Count == 0 {
			w.params = append(w.params, arg.Value)
			continue
		}
		r, err := b.region(arg, int64(len(fence)))
		if err != nil {
			return nil, err
		}
		w.params = append(w.params, r.At.Bytes())
		w.regions = append(w.regions, r, &region{
			Piece: driver.Piece{At: r.At + driver.Pointer(r.Size), Size: int64(len(fence))},
			name:  r.name, where: r.where, source: bytes.NewReader(fence), fence: true,
		})
	}
	for _, symbol := range c.Symbols {
		r, err := b.region(symbol, 0)
		if err != nil {
			return nil, err
		}
		r.variable = true
		w.regions = append(w.regions, r)
	}
	return w, nil
}

func (b *bench) region(arg configs.Arg, padding int64) (*region, error) {
	at, err := b.allocate(arg.Bytes()+padding, arg.Name, arg.Where)
	r := &region{Piece: driver.Piece{At: at, Size: arg.Bytes()}, name: arg.Name, where: arg.Where, unchecked: arg.Unchecked}
	if arg.Type.Size() > 0 {
		r.element = arg.Type
	}
	if arg.Count == 0 || arg.Data.Fill != configs.FillZeros {
		r.source = arg
	}
	return r, err
}
