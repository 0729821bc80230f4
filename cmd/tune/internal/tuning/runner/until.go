package runner

import (
	"errors"
	"time"
)

// NextClockTime gives the first moment after now at which the local clock reads text, such as "08:00".
func NextClockTime(text string, now time.Time) (time.Time, error) {
	clock, err := time.Parse("15:04", text)
	if err != nil {
		return time.Time{}, errors.New("give a time of day on the 24-hour clock, such as 08:00")
	}
	for day := now.Day(); ; day++ {
		if at := time.Date(now.Year(), now.Month(), day, clock.Hour(), clock.Minute(), 0, 0, now.Location()); at.After(now) {
			return at, nil
		}
	}
}
