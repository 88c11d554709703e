package integration

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v2"

	"github.com/rangestore/rangestore/integration/internal/procs"
	"github.com/rangestore/rangestore/internal/testcert"
)

// site stands in for three hosts. The examples use the default ports, so each
// host is a loopback address of its own. Dir is their /etc/rangestore.
type site struct {
	*fixture
	hosts []string
	nodes []*procs.Process
}

func newSite(t *testing.T) *site {
	if testing.Short() {
		t.Skip("starts processes")
	}
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	s := &site{fixture: &fixture{t: t, ctx: ctx, dir: t.TempDir()}}
	subnet := rand.Uint32()
	var ips []net.IP
	for i := range byte(3) {
		ips = append(ips, net.IPv4(127, byte(subnet>>8)|1, byte(subnet), 1+i))
		s.hosts = append(s.hosts, ips[i].String())
	}
	s.check(testcert.Write(filepath.Join(s.dir, "node"), ips...))
	s.output(binary, "secret", "cluster.secret")
	return s
}

// output runs a command in the site's directory, and returns all that it printed.
func (s *site) output(program string, args ...string) string {
	s.t.Helper()
	cmd := procs.Command(s.ctx, program, args...)
	cmd.Dir = s.dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}

// find returns the first group of every line of text that pattern matches whole.
func (s *site) find(pattern, text string) (found []string) {
	s.t.Helper()
	for _, match := range regexp.MustCompile("(?m)^"+pattern+"$").FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	if found == nil {
		s.t.Fatalf("no line matches %s in:\n%s", pattern, text)
	}
	return found
}

// serve starts the next node. Its words are those of env(1): variables, then a
// command. They are put through replacements, in pairs, to move them to the site.
func (s *site) serve(words []string, replacements ...string) {
	s.t.Helper()
	data := filepath.Join(s.dir, fmt.Sprint("node", len(s.nodes)))
	move := strings.NewReplacer(append(replacements, "=/etc/rangestore/", "="+s.dir+"/", "=/var/lib/rangestore", "="+data, "=/data", "="+data)...)
	words = slices.Clone(words)
	for i := range words {
		words[i] = move.Replace(words[i])
		for _, addr := range regexp.MustCompile(`([^=,]*):\d+(,|$)`).FindAllStringSubmatch(words[i], -1) {
			if !slices.Contains(s.hosts, addr[1]) {
				s.t.Fatalf("%s would reach beyond the site", words[i])
			}
		}
		if _, path, _ := strings.Cut(words[i], "="); filepath.IsAbs(path) && !strings.HasPrefix(path, s.dir) {
			s.t.Fatalf("%s lies outside the site", words[i])
		}
	}
	p, err := procs.Start(data+".log", "env", words...)
	s.check(err)
	s.nodes = append(s.nodes, p)
	s.t.Cleanup(func() {
		if s.check(p.Kill()); s.t.Failed() {
			s.t.Logf("%s:\n%s", words, s.read(data+".log"))
		}
	})
}

// probe waits until a node answers 200 to a caller without a token.
func (s *site) probe(node int, scheme string, port int, path string) {
	s.t.Helper()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(s.read(filepath.Join(s.dir, "node.crt"))))
	prober := &http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots}}}
	url := fmt.Sprintf("%s://%s:%d%s", scheme, s.hosts[node], port, path)
	s.await(url, func() bool {
		for i, p := range s.nodes {
			select {
			case <-p.Done():
				s.t.Fatalf("node %d ended: %v", i, p.Wait())
			default:
			}
		}
		resp, err := prober.Get(url)
		return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
	})
}

// isCluster checks that the nodes are the voters of one secured store, and that
// SIGTERM is a clean stop, which a service manager does not restart.
func (s *site) isCluster(names ...string) {
	s.t.Helper()
	call := func(args ...string) string {
		return s.output(binary, append(args, "--endpoints", s.hosts[0]+":7420", "--ca", "node.crt")...)
	}
	call("token", "create", "ops", "--right", "admin", "--out", "ops.token", "--secret-file", "cluster.secret")
	s.await(fmt.Sprint("the voters ", names), func() bool {
		var status struct {
			Members []struct {
				Name, Role string
				Healthy    bool
			}
		}
		s.check(json.Unmarshal([]byte(call("status", "--json", "--token-file", "ops.token")), &status))
		var voters []string
		for _, m := range status.Members {
			if m.Healthy && m.Role != "learner" {
				voters = append(voters, m.Name)
			}
		}
		slices.Sort(voters)
		return slices.Equal(voters, names)
	})
	for _, p := range s.nodes {
		s.check(p.Terminate())
	}
}

func TestTheSystemdExampleFormsACluster(t *testing.T) {
	s := newSite(t)
	command := strings.Fields(s.find(`ExecStart=/usr/local/bin/rangestore (.*)`, s.read("../docs/examples/rangestore.service"))[0])
	settings := s.read("../docs/examples/rangestore.env")
	// A variable that stands for no flag would be ignored.
	help := s.output(binary, "serve", "--help")
	for _, name := range s.find(`RANGESTORE_(\w+)=.*`, settings) {
		if flag := "--" + strings.ReplaceAll(strings.ToLower(name), "_", "-"); !strings.Contains(help, flag+"=") {
			t.Errorf("serve has no flag %s", flag)
		}
	}
	for i, host := range s.hosts {
		s.serve(slices.Concat(s.find(`(\w+=.*)`, settings), []string{binary}, command),
			"NAME=n1", fmt.Sprint("NAME=n", i+1), "ADDR=192.0.2.1", "ADDR="+host,
			"192.0.2.1", s.hosts[0], "192.0.2.2", s.hosts[1], "192.0.2.3", s.hosts[2])
	}
	for i := range s.nodes {
		s.probe(i, "https", 7421, "/readyz")
	}
	s.isCluster("n1", "n2", "n3")
}

func TestSystemdAcceptsTheUnit(t *testing.T) {
	if _, err := exec.LookPath("systemd-analyze"); err != nil {
		t.Skip(err)
	}
	s := newSite(t)
	unit := strings.ReplaceAll(s.read("../docs/examples/rangestore.service"), "/usr/local/bin/rangestore", binary)
	s.check(os.WriteFile(filepath.Join(s.dir, "rangestore.service"), []byte(unit), 0o600))
	// A setting that systemd does not know is only a warning.
	if out := s.output("systemd-analyze", "verify", "./rangestore.service"); strings.Contains(out, "rangestore.service") {
		t.Error(out)
	}
}

func TestTheDockerfilesCommandServes(t *testing.T) {
	s := newSite(t)
	var command []string
	s.check(json.Unmarshal([]byte(s.find(`CMD (.*)`, s.read("../docs/examples/Dockerfile"))[0]), &command))
	host := s.hosts[0] // for the container's own loopback
	s.serve(slices.Concat([]string{binary}, command, []string{"--client-addr=" + host + ":7420", "--http-addr=" + host + ":7421", "--peer-addr=" + host + ":7422"}))
	s.probe(0, "http", 7421, "/readyz")
}

// manifest is what the test reads of a Service or a StatefulSet.
type manifest struct {
	Kind     string
	Metadata struct{ Name string }
	Spec     struct {
		PublishNotReady bool   `yaml:"publishNotReadyAddresses"`
		ServiceName     string `yaml:"serviceName"`
		Policy          string `yaml:"podManagementPolicy"`
		Replicas        int
		Template        struct {
			Spec struct {
				Containers []struct {
					Args      []string
					Startup   podProbe `yaml:"startupProbe"`
					Liveness  podProbe `yaml:"livenessProbe"`
					Readiness podProbe `yaml:"readinessProbe"`
				}
			}
		}
	}
}

type podProbe struct {
	Get struct {
		Scheme, Path string
		Port         int
	} `yaml:"httpGet"`
}

func TestTheStatefulSetFormsACluster(t *testing.T) {
	s := newSite(t)
	manifests := map[string]manifest{}
	for documents := yaml.NewDecoder(strings.NewReader(s.read("../docs/examples/statefulset.yaml"))); ; {
		var m manifest
		err := documents.Decode(&m)
		if errors.Is(err, io.EOF) {
			break
		}
		s.check(err)
		manifests[m.Kind+"/"+m.Metadata.Name] = m
	}
	set := manifests["StatefulSet/rangestore"].Spec
	if set.Replicas != len(s.hosts) || set.Policy != "Parallel" || !manifests["Service/"+set.ServiceName].Spec.PublishNotReady {
		t.Fatalf("want three pods that start together, and are published before they are ready: %+v", manifests)
	}

	var pods, dns []string
	for i, host := range s.hosts {
		pods = append(pods, fmt.Sprint("rangestore-", i))
		dns = append(dns, pods[i]+"."+set.ServiceName, host)
	}
	container := set.Template.Spec.Containers[0]
	for i, pod := range pods {
		words := []string{binary}
		for _, arg := range container.Args {
			words = append(words, strings.ReplaceAll(arg, "$(POD_NAME)", pod))
		}
		s.serve(words, slices.Concat(dns, []string{"0.0.0.0", s.hosts[i]})...)
		// The first pod passes these alone, or it would be killed while it waits for the others.
		for _, p := range []podProbe{container.Startup, container.Liveness} {
			s.probe(i, p.Get.Scheme, p.Get.Port, p.Get.Path)
		}
	}
	for i := range pods {
		s.probe(i, container.Readiness.Get.Scheme, container.Readiness.Get.Port, container.Readiness.Get.Path)
	}
	s.isCluster(pods...)
}
