package launches

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"lbtune/cmd/tune/internal/project"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/fspath"
	"lbtune/internal/symbol"
	"lbtune/results"
)

// Kernel is a kernel of a unit's baseline.
type Kernel struct {
	Unit *compile.Unit
	*compile.Kernel
	// Root is the project's folder.
	Root string
}

// declaredIn gives the files that declare the kernel, and whether other units cannot link to it.
func (k Kernel) declaredIn() (files []string, local bool) {
	namesakes := k.Unit.Namesakes(k.Kernel)
	for _, d := range namesakes {
		files = append(files, d.File)
	}
	if len(files) == 0 {
		return []string{k.Unit.Source}, false
	}
	return files, strings.Contains(k.Symbol, "_GLOBAL__N") || !slices.ContainsFunc(namesakes, func(d compile.Declaration) bool { return !d.Static })
}

// Launchers gives the kernel's own unit, and then the others that may launch it.
func (b *Build) Launchers(ctx context.Context, k Kernel) []*Unit {
	if compile.LanguageOf(k.Unit.Source) != compile.CXX {
		return nil
	}
	own, name := b.Add(k.Unit.Spec, k.Unit.Arch.Vendor()), symbol.Identifier(k.Symbol)
	headers, local := k.declaredIn()
	headers = slices.DeleteFunc(headers, func(path string) bool { return project.IsSystemHeader(path, k.Unit.Spec) })
	if shared := slices.DeleteFunc(slices.Clone(headers), func(path string) bool { return path == own.Source }); !local {
		b.addStrays(own, k.Root, name, shared)
	} else if len(shared) > 0 {
		b.addStrays(own, k.Root, "", shared)
	}
	// Only the unit that has a lambda's text can launch its kernel.
	if lambdas, _ := k.Unit.Lambdas(ctx, k.Kernel); len(lambdas) > 0 {
		headers, local = []string{lambdas[len(lambdas)-1].File}, true
	}
	return append([]*Unit{own}, b.Units(func(u *Unit) bool { return u != own && (b.MayInclude(u, headers...) || !local && b.mayName(u, name)) })...)
}

// Blocks finds out how the known units launch a kernel, and how the studies of it did.
func (b *Build) Blocks(ctx context.Context, k Kernel, studies []results.Study) (results.Blocks, error) {
	launchers := b.Launchers(ctx, k)
	found := make([]inUnit, len(launchers))
	var asking sync.WaitGroup
	for i, u := range launchers {
		asking.Go(func() { found[i] = b.ask(ctx, u, k) })
	}
	asking.Wait()

	var blocks results.Blocks
	for _, in := range found {
		for _, l := range in.launches {
			at := results.Place{File: l.File, Line: l.Line}
			if !slices.Contains(blocks.Sites, at) {
				blocks.Sites = append(blocks.Sites, at)
			}
			if l.Block != (gpu.Dim{}) && l.Block.Count() > blocks.Largest {
				blocks.Largest, blocks.At = l.Block.Count(), at
			}
		}
		if blocks.Doubt == "" {
			blocks.Doubt, blocks.DoubtAt = in.doubt, in.at
		}
	}
	if len(blocks.Sites) == 0 {
		blocks.Doubt = cmp.Or(blocks.Doubt, results.NotLaunched)
	}
	return withStudies(blocks, k, studies), context.Cause(ctx)
}

// Studied is Blocks from the studies alone, with no compile.
func Studied(k Kernel, studies []results.Study) results.Blocks {
	return withStudies(results.Blocks{Doubt: results.AtRunTime}, k, studies)
}

func withStudies(blocks results.Blocks, k Kernel, studies []results.Study) results.Blocks {
	for _, s := range StudiesOf(k, studies) {
		// Where the compiler knows every launch, an earlier version of the source has no say.
		outdated := blocks.Doubt == "" && s.Build.Source == k.Unit.Source && s.Build.SourceHash != k.Unit.SourceHash && slices.Equal(s.Build.Flags, k.Unit.Flags) && s.Arch == k.Unit.Arch.Name()
		if threads := Launched(s); threads > blocks.Largest && !outdated {
			blocks.Largest, blocks.At, blocks.Study = threads, results.Place{}, s.ID
		}
	}
	return blocks
}

// Launched gives the threads of the largest block that a study launched, or saw its program launch.
func Launched(s *results.Study) (threads int) {
	for _, w := range s.Workloads {
		threads = max(threads, w.Launch.Block.Count())
	}
	return max(threads, s.Blocks.Seen)
}

// StudiesOf picks the studies of a kernel, from any input, unit and GPU. Those with parameters are of other launches.
func StudiesOf(k Kernel, studies []results.Study) (own []*results.Study) {
	var files []string
	for i := range studies {
		s := &studies[i]
		if symbol.Signature(s.Symbol) != k.Signature || s.Baseline() == nil || len(s.Baseline().Params) > 0 {
			continue
		}
		if files == nil {
			files, _ = k.declaredIn()
		}
		if s.Build.Source == k.Unit.Source || slices.Contains(files, s.Defined.File) {
			own = append(own, s)
		}
	}
	return own
}

// inUnit is what one unit shows of a kernel's launches.
type inUnit struct {
	launches []compile.Launch
	doubt    results.Doubt
	at       results.Place
}

func (b *Build) ask(ctx context.Context, u *Unit, k Kernel) inUnit {
	host, err := b.host(ctx, u, k.Unit)
	if host == nil && err == nil { // it is another vendor's, and names no target
		return inUnit{}
	}
	var found compile.Launches
	if err == nil {
		found = host.Launches(k.Symbol)
	}
	in := inUnit{launches: slices.Clone(found.List)}
	for _, l := range found.List { // one that a patch has edited may have its new block, which the compiler cannot tell
		if l.Block != (gpu.Dim{}) {
			continue
		}
		if edited := b.written(b.scanner.Real(l.File)).RelaunchAt(l.Line); edited != nil {
			in.launches = append(in.launches, compile.Launch{File: l.File, Line: l.Line, Block: edited.To})
		}
	}
	unknown := slices.IndexFunc(found.List, func(l compile.Launch) bool { return l.Block == gpu.Dim{} })
	switch {
	case err != nil:
		in = inUnit{doubt: results.Unreadable, at: results.Place{File: u.Source}}
	case unknown >= 0:
		in.doubt, in.at = results.AtRunTime, results.Place{File: found.List[unknown].File, Line: found.List[unknown].Line}
	case found.Addressed:
		in.doubt, in.at = results.Addressed, results.Place{File: u.Source}
	default:
		in.doubt, in.at = b.otherConfigurations(u, b.ownFiles(u, k.Root), symbol.Identifier(k.Symbol), found)
	}
	return in
}

// ownFiles gives the files of the project that a unit may include.
func (b *Build) ownFiles(u *Unit, root string) (files []string) {
	for path := range u.reach().Files {
		if fspath.Holds(fspath.Real(root), path) || path == b.scanner.Real(u.Source) {
			files = append(files, path)
		}
	}
	slices.Sort(files)
	return files
}

// host compiles a unit's host code once, since that of one target serves for all. Open is a unit that may be the same.
func (b *Build) host(ctx context.Context, u *Unit, open *compile.Unit) (*compile.Host, error) {
	u.hostOnce.Do(func() {
		read := open.Read
		if u != b.Add(open.Spec, open.Arch.Vendor()) {
			targets := b.Targets(ctx, u, open.Arch)
			if len(targets) == 0 {
				return
			}
			targets[0].Link = nil
			if read, u.hostErr = b.Pool.Read(ctx, targets[0]); u.hostErr != nil {
				return
			}
		}
		u.host, u.hostErr = read.Host(ctx)
	})
	return u.host, u.hostErr
}
