package race

const (
	// winOdds is the evidence that a study's first confirmation needs to call a code faster. Each later one
	// needs twice as much, so that all together are fooled by noise in at most 2 of winOdds studies.
	winOdds = 2000
	// lossOdds is the evidence that it needs to call one no faster.
	lossOdds = 200
	// FewestRounds is how many a confirmation takes at the least to call a code faster.
	FewestRounds = 12
)

// Confirmation is fresh rounds of one code against the baseline. It counts the rounds won, and so assumes
// nothing about the noise but that it treats both codes alike.
type Confirmation struct {
	rules         Rules
	odds          float64
	baseline, own []Times
	gains         []float64
}

// NewConfirmation starts one. Earlier is how many the study has had before.
func NewConfirmation(rules Rules, earlier int) *Confirmation {
	return &Confirmation{rules: rules, odds: float64(int(winOdds) << earlier)}
}

// Add takes a round.
func (c *Confirmation) Add(baseline, own Times) {
	c.baseline, c.own = append(c.baseline, baseline), append(c.own, own)
	c.gains = append(c.gains, c.rules.Weighted(baseline)/c.rules.Weighted(own))
}

// Rounds is how many there have been.
func (c *Confirmation) Rounds() int { return len(c.gains) }

// Gain is the baseline's time over the code's. There must have been a round.
func (c *Confirmation) Gain() Interval { return Median(c.gains) }

// Slowed gives a workload that the code slows by more than WorkloadTolerance, or -1.
func (c *Confirmation) Slowed() int { return c.rules.slowed(c.own, c.baseline) }

// Decision is the answer so far. A code that is faster overall but slows a workload is NoFaster.
func (c *Confirmation) Decision() Decision {
	n := len(c.gains)
	wins := countOver(c.gains, c.rules.Margin(MinGain))
	switch {
	case evidence(wins, n) >= c.odds && c.Slowed() < 0:
		return Faster
	case evidence(wins, n) >= c.odds, evidence(n-wins, n) >= lossOdds:
		return NoFaster
	case evidence(n-countOver(c.gains, c.rules.sureMargin()), n) >= lossOdds && c.Gain().Low <= c.rules.Margin(MinGain):
		return NoFaster
	}
	return Undecided
}
