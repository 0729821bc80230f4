package slurm

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"lbtune/internal/proc"
	"lbtune/internal/testenv"
)

// The two CommunicationParameters stop the daemons from listening on every address. A requeued job
// waits cred_expire seconds.
const configuration = `ClusterName=test
SlurmctldHost={host}({address})
SlurmctldPort={controller}
SlurmdPort={node}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={dir}/munge.socket,cred_expire=5
StateSaveLocation={dir}/state
SlurmdSpoolDir={dir}/spool
SlurmctldPidFile={dir}/slurmctld.pid
SlurmdPidFile={dir}/slurmd.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=node NodeHostname={host} NodeAddr={address} CPUs=2
PartitionName=main Nodes=node Default=YES State=UP
`

// startCluster runs a real one-node Slurm until the test ends, and points the clients at it. Its
// configuration, key, socket and state are in a temporary folder, and it listens on loopback only.
func startCluster(t *testing.T) {
	t.Helper()
	munged, controller, node := daemon(t, "munged"), daemon(t, "slurmctld"), daemon(t, "slurmd")
	testenv.Tool(t, "sbatch")
	host, address := loopbackHost(t)
	me, err := user.Current()
	check(t, err)
	dir, err := os.MkdirTemp("", "slurm") // t.TempDir's name can be too long for a socket
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	in := func(name string) string { return filepath.Join(dir, name) }
	check(t, errors.Join(os.WriteFile(in("munge.key"), []byte(rand.Text()+rand.Text()), 0o600), os.Mkdir(in("state"), 0o700), os.Mkdir(in("spool"), 0o700)))
	ports := freePorts(t, address)
	isolate(t, testenv.Write(t, dir, "slurm.conf", strings.NewReplacer(
		"{host}", host, "{address}", address, "{controller}", ports[0], "{node}", ports[1], "{user}", me.Username, "{dir}", dir).Replace(configuration)))

	check(t, os.Chmod(dir, 0o755)) // munged wants everyone to reach its socket
	serve(t, dir, munged, "--foreground", "--origin="+address, "--socket="+in("munge.socket"), "--key-file="+in("munge.key"),
		"--pid-file="+in("munge.pid"), "--seed-file="+in("munge.seed"))
	await(t, "munged", func() bool { _, err := os.Stat(in("munge.pid")); return err == nil })
	serve(t, dir, controller, "-D")
	serve(t, dir, node, "-D", "-N", "node")
	await(t, "an idle node", func() bool { return output(t, "sinfo", "--noheader", "--format=%t") == "idle" })
	t.Cleanup(func() {
		output(t, "scancel", "--partition=main")
		awaitEmptyQueue(t)
	})
}

// isolate keeps the clients from a real cluster, whose settings a login shell may carry.
func isolate(t *testing.T, configuration string) {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		switch prefix, _, _ := strings.Cut(name, "_"); prefix {
		case "SLURM", "SBATCH", "SQUEUE", "SCANCEL", "SCONTROL", "SINFO":
			t.Setenv(name, "")
			check(t, os.Unsetenv(name))
		}
	}
	t.Setenv("SLURM_CONF", configuration)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// daemon also looks in /usr/sbin, which is not on an ordinary user's PATH.
func daemon(t *testing.T, name string) string {
	if path, err := exec.LookPath("/usr/sbin/" + name); err == nil {
		return path
	}
	return testenv.Tool(t, name)
}

// loopbackHost gives the machine's short name and its address, which is where the daemons will listen.
func loopbackHost(t *testing.T) (host, address string) {
	host, err := os.Hostname()
	check(t, err)
	hostsFileOnly := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) { return nil, errors.ErrUnsupported }}
	addresses, _ := hostsFileOnly.LookupNetIP(t.Context(), "ip4", host)
	if len(addresses) == 0 || slices.ContainsFunc(addresses, func(a netip.Addr) bool { return !a.IsLoopback() }) {
		testenv.Missing(t, "a loopback address for "+host+" in /etc/hosts")
	}
	host, _, _ = strings.Cut(host, ".")
	return host, addresses[0].Unmap().String()
}

func freePorts(t *testing.T, address string) (ports [2]string) {
	for i := range ports {
		listener, err := net.Listen("tcp", address+":0")
		check(t, err)
		defer listener.Close()
		ports[i] = fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
	}
	return ports
}

// serve runs a daemon until the test ends, and shows its log if the test failed.
func serve(t *testing.T, dir, program string, args ...string) {
	log, err := os.Create(filepath.Join(dir, filepath.Base(program)+".log"))
	check(t, err)
	ctx, stop := context.WithCancel(context.Background())
	cmd := proc.Command(ctx, program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	t.Cleanup(func() {
		stop()
		_ = cmd.Wait() // it was killed
		log.Close()
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("%s", text)
		}
	})
	check(t, cmd.Start())
}

// output gives what a program that must succeed prints.
func output(t *testing.T, name string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command(name, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %q: %v: %s", name, args, err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// await polls until done.
func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// awaitEmptyQueue waits for every job to end.
func awaitEmptyQueue(t *testing.T) {
	t.Helper()
	await(t, "the jobs to end", func() bool { return output(t, "squeue", "--noheader") == "" })
}
