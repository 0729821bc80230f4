package compile

import "context"

// Survey is the former name of References.
type Survey = References

// Survey is the former name of References.
func (u *Unit) Survey(ctx context.Context) *Survey { return u.References(ctx) }

// Heirs is the former name of OtherTargets.
func (u *Unit) Heirs() []string { return u.OtherTargets() }
