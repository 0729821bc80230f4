package measure

import (
	"lbtune/configs"
	"lbtune/internal/fault"
)

// replay maps the memory of a captured launch.
func (b *bench) replay(c configs.Workload) (*workload, error) {
	return nil, fault.Inputf("%s: this version cannot replay captures on the %s", c.Where, b.Device.Name)
}
