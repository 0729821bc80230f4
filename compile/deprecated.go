package compile

import "context"

// Survey is the former name of References.
//
// Deprecated: use References.
type Survey = References

// Survey is the former name of References.
//
// Deprecated: use References.
func (u *Unit) Survey(ctx context.Context) *Survey { return u.References(ctx) }

// Heirs is the former name of OtherTargets.
//
// Deprecated: use OtherTargets.
func (u *Unit) Heirs() []string { return u.OtherTargets() }
