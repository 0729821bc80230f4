package tuner

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"lbtune/compile"
	"lbtune/configs"
	"lbtune/measure"
)

// standIn is a bench whose times a test makes up from each code's real registers, or else from its key.
type standIn struct {
	// ms gives a code's true time on a workload. Noise is the relative deviation added to it.
	ms    func(code loadedCode, workload int) float64
	noise float64
	// fails and disturbed may be nil.
	fails     func(code loadedCode) (measure.Output, error)
	disturbed func(sample int) string
	uuid      string

	random            *rand.Rand
	codes             map[string]loadedCode
	prepared, samples int
	mostLoaded        int
	workloads         int
}

type loadedCode struct {
	key                string
	registers, threads int
	// samples is how many this code has given.
	samples int
}

func (b *standIn) Device() measure.Device {
	return measure.Device{Name: "stand-in", UUID: b.uuid, Multiprocessors: 10}
}

func (b *standIn) Load(_ context.Context, workloads []configs.Workload) error {
	b.codes, b.workloads = map[string]loadedCode{}, len(workloads)
	if b.random == nil {
		b.random = rand.New(rand.NewPCG(1, 2))
	}
	return nil
}

func (b *standIn) Prepare(_ context.Context, code measure.Code) (measure.Trial, error) {
	loaded := loadedCode{key: code.Key}
	if m, err := compile.ReadCubin(code.Image); err == nil {
		i := slices.IndexFunc(m.Kernels, func(k *compile.Kernel) bool { return k.Symbol == code.Symbol })
		loaded.registers = m.Kernels[i].Resources.Registers
	}
	if len(code.Launches) > 0 {
		loaded.threads = code.Launches[0].Block.Count()
	}
	b.prepared++
	trial := measure.Trial{Output: measure.Identical}
	if b.fails != nil {
		if output, err := b.fails(loaded); output == measure.Unchecked {
			trial.Output = output
		} else if output != "" || err != nil {
			return measure.Trial{Output: output, Detail: "y[3] is 1, not 2"}, err
		}
	}
	for w := range b.workloads {
		trial.MS = append(trial.MS, b.ms(loaded, w))
	}
	b.codes[code.Key] = loaded
	b.mostLoaded = max(b.mostLoaded, len(b.codes))
	return trial, nil
}

func (b *standIn) Sample(_ context.Context, key string, workload int) (measure.Sample, error) {
	code, ok := b.codes[key]
	if !ok {
		return measure.Sample{}, fmt.Errorf("%s is not loaded", key)
	}
	b.samples++
	code.samples++
	b.codes[key] = code
	if b.fails != nil {
		if _, err := b.fails(code); err != nil {
			return measure.Sample{}, err
		}
	}
	s := measure.Sample{MS: b.ms(code, workload) * (1 + b.noise*b.random.NormFloat64())}
	if b.disturbed != nil {
		if s.Disturbed = b.disturbed(b.samples); s.Disturbed != "" {
			s.MS *= 10
		}
	}
	return s, nil
}

func (b *standIn) Release(key string) { delete(b.codes, key) }
