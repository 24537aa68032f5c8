//go:build linux

package openstack

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const (
	keystonePort = 15000
	password     = "conformance"

	identity  = "15000/v3"
	neutron   = "15001/v2.0"
	glance    = "15002/v2"
	nova      = "15004/v2.1"
	octavia   = "15005/v2/lbaas"
	designate = "15006/v2"
	cinder    = "15007/v3"
)

// user asks the cloud itself, with nothing of Atoll's.
type user struct {
	t     *testing.T
	token string
}

func (u user) request(method, path, body string) (http.Header, []byte) {
	u.t.Helper()
	request, err := http.NewRequestWithContext(context.WithoutCancel(u.t.Context()), method, "http://127.0.0.1:"+path, strings.NewReader(body))
	check(u.t, err)
	request.Header = http.Header{"Content-Type": {"application/json"}, "X-Auth-Token": {u.token}}
	if strings.HasSuffix(path, "/file") {
		request.Header.Set("Content-Type", "application/octet-stream")
	}
	response, err := http.DefaultClient.Do(request)
	check(u.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode/100 != 2 {
		u.t.Fatalf("%s %s: %s: %s %v", method, path, response.Status, answer, err)
	}
	return response.Header, answer
}

func logIn(t *testing.T, name string) user {
	header, _ := user{t: t}.request("POST", identity+"/auth/tokens", fmt.Sprintf(`{"auth": {"scope": {"project": {"name": %[1]q, "domain": {"id": "default"}}},
		"identity": {"methods": ["password"], "password": {"user": {"name": %[1]q, "password": %q, "domain": {"id": "default"}}}}}}`, name, password))
	return user{t, header.Get("X-Subject-Token")}
}

// object has the fields that the tests look at, of any kind.
type object struct {
	ID, Name, Description, Status, Secret string
	Tags, Records                         []string
	PortID                                string `json:"port_id"`
	FloatingIP                            string `json:"floating_ip_address"`
	Provisioning                          string `json:"provisioning_status"`
	Algorithm                             string `json:"lb_algorithm"`
	Port                                  int    `json:"protocol_port"`
	Delay                                 int
	Members                               []json.RawMessage
}

// send takes the fields of one object, wraps them in key unless that is empty, and returns the answer's object.
func (u user) send(method, path, key, fields string, args ...any) (answer object) {
	u.t.Helper()
	body := "{" + fmt.Sprintf(fields, args...) + "}"
	if key != "" {
		body = fmt.Sprintf("{%q: %s}", key, body)
	}
	_, text := u.request(method, path, body)
	if key != "" {
		text = field(u.t, text, key)
	}
	check(u.t, json.Unmarshal(text, &answer))
	return answer
}

func field(t *testing.T, text []byte, key string) []byte {
	t.Helper()
	var fields map[string]json.RawMessage
	check(t, json.Unmarshal(text, &fields))
	return fields[key]
}

func (u user) list(path, key string) (all []object) {
	u.t.Helper()
	_, text := u.request("GET", path, "")
	check(u.t, json.Unmarshal(field(u.t, text, key), &all))
	return all
}

// project has a user of its own name, who is no admin.
type project struct {
	user
	admin            user
	name, id, userID string
}

func newProject(t *testing.T) *project {
	p := &project{admin: logIn(t, "admin"), name: "p" + strings.ToLower(rand.Text()[:8])}
	p.id = p.admin.send("POST", identity+"/projects", "project", `"name": %q, "domain_id": "default"`, p.name).ID
	p.userID = p.admin.send("POST", identity+"/users", "user", `"name": %q, "domain_id": "default", "password": %q`, p.name, password).ID
	for _, role := range p.admin.list(identity+"/roles", "roles") {
		if role.Name == "member" || role.Name == "load-balancer_member" {
			p.admin.request("PUT", identity+"/projects/"+p.id+"/users/"+p.userID+"/roles/"+role.ID, "")
		}
	}
	p.user = logIn(t, p.name)
	return p
}

// in returns the project for use in a subtest.
func (p project) in(t *testing.T) *project {
	p.t, p.admin.t = t, t
	return &p
}

func (*project) authURL() string { return "http://127.0.0.1:" + identity }

func (p *project) env(authURL string) []string {
	return []string{"OS_AUTH_URL=" + authURL, "OS_USERNAME=" + p.name, "OS_PROJECT_NAME=" + p.name, "OS_PASSWORD=" + password, "OS_USER_DOMAIN_NAME=Default", "OS_PROJECT_DOMAIN_ID=default"}
}

// contents lists all that the project holds, a line for each.
func (p *project) contents() (lines []string) {
	p.t.Helper()
	kinds := map[string]string{
		nova + "/servers/detail": "servers", nova + "/os-server-groups": "server_groups", cinder + "/" + p.id + "/volumes/detail": "volumes",
		octavia + "/loadbalancers": "loadbalancers", octavia + "/listeners": "listeners", octavia + "/pools": "pools", designate + "/recordsets": "recordsets",
	}
	for _, kind := range strings.Fields("networks subnets routers ports floatingips security-groups") {
		kinds[neutron+"/"+kind] = strings.ReplaceAll(kind, "-", "_")
	}
	for path, kind := range kinds {
		for _, o := range p.list(path, kind) {
			// A zone's serial number only grows.
			if len(o.Records) != 1 || !strings.HasPrefix(o.Records[0], "ns.example.test. ") {
				slices.Sort(o.Tags)
				lines = append(lines, fmt.Sprintf("%s %s %q %q %v %v %s", kind, o.ID, o.Name, o.Description, o.Tags, o.Records, o.PortID))
			}
		}
	}
	slices.Sort(lines)
	return lines
}

func (p *project) wantContents(want []string) {
	p.t.Helper()
	if diff := cmp.Diff(want, p.contents()); diff != "" {
		p.t.Errorf("the project's contents differ (-want +got):\n%s", diff)
	}
}
