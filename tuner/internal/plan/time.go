package plan

import "time"

// This file divides a run's time. Each function takes what is left, and gives the part that one step may take.

// ForStudy is an equal share for each of the studies that must run one after another, less a little for its export and
// the report.
func ForStudy(left time.Duration, turns int) time.Duration {
	const least, most = 2 * time.Second, 2 * time.Minute
	share := left / time.Duration(turns)
	return share - min(least+share/50, most, share/4)
}

// ForReplays keeps back what a program's trial usually takes, but no more than half. Screening is set where the program must
// also time the bounds of a kernel that cannot be replayed.
func ForReplays(left, runTime time.Duration, mostRuns int, screening bool) time.Duration {
	// A trial mostly takes that many runs once its finalists are known, and as many again to find them without a replay.
	runs := 8
	if screening {
		runs *= 2
	}
	return left - min(time.Duration(min(runs, mostRuns))*runTime*5/4+2*time.Second, left/2)
}

// ForFirstBuild is how long the GPU is left to other tuners while the first candidates compile.
func ForFirstBuild(left time.Duration) time.Duration { return left / 2 }

// ForBounds keeps a quarter for the levers.
func ForBounds(left time.Duration) time.Duration { return left - max(left, 0)/4 }

// ForVerdict is what the search leaves of a study's whole time, for a race and a confirmation of that many samples.
func ForVerdict(whole, sampleCost time.Duration, samples int) time.Duration {
	return min(time.Second+time.Duration(samples)*sampleCost, whole/2)
}

// Deadline gives the end of a step that may take a part of the time until a deadline. Without a deadline it has none.
func Deadline(deadline time.Time, part func(left time.Duration) time.Duration) time.Time {
	if deadline.IsZero() {
		return deadline
	}
	return time.Now().Add(part(time.Until(deadline)))
}
