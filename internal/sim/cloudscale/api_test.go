package cloudscale

import (
	"encoding/json"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/atoll-project/atoll/internal/sim"
)

// client speaks the wire format as text, as curl would.
type client struct {
	*testing.T
	*sim.Gate
}

func newClient(t *testing.T) client {
	return client{t, New(Options{Ground: sim.NewMemory(), Tokens: []string{"token"}})}
}

// want checks an answer's status and some of its text, and returns its UUID.
func (c client) want(status int, text, method, path, body string) string {
	c.Helper()
	request, answer := httptest.NewRequestWithContext(c.Context(), method, "/v1/"+path, strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer token")
	if c.ServeHTTP(answer, request); answer.Code != status || !strings.Contains(answer.Body.String(), text) {
		c.Errorf("%s %s %s gave %d %s; want %d with %q", method, path, body, answer.Code, answer.Body, status, text)
	}
	var made struct{ UUID string }
	_ = json.Unmarshal(answer.Body.Bytes(), &made) // Most answers have none.
	return made.UUID
}

func serverWith(fields string) string {
	return `{"name": "web", "flavor": "flex-4-2", "image": "debian-12", ` + fields + `}`
}

func TestServersHaveTheCloudsRules(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClient(t)
		c.want(400, `{"ssh_keys":["This field may not be null."]}`, "POST", "servers", serverWith(`"ssh_keys": null`))
		c.want(404, `"detail"`, "POST", "servers", serverWith(`"ssh_keys": [], "image": "debian-9"`))
		group := c.want(201, `"servers":[]`, "POST", "server-groups", `{"name": "g", "type": "anti-affinity"}`)
		grouped := serverWith(`"ssh_keys": [], "server_groups": ["` + group + `"]`)
		for range 4 {
			c.want(201, `"status":"changing"`, "POST", "servers", grouped)
		}
		c.want(400, "at most 4", "POST", "servers", grouped)

		c.SetFaults(sim.Faults{ChangingMS: 1000, HostKeysMS: 1000})
		server := "servers/" + c.want(201, `"zone":{"slug":"rma1"}`, "POST", "servers", serverWith(`"ssh_keys": [], "tags": {"team": "web"}`))
		c.want(400, "being changed", "DELETE", server, "")
		<-time.After(time.Second)
		c.want(200, `"status":"running"`, "GET", server, "")
		c.want(200, `"ssh_host_keys":null`, "GET", server, "")
		<-time.After(time.Second)
		c.want(200, `"ssh_fingerprints":["ssh-ed25519 SHA256:`, "GET", server, "")

		c.want(200, `"team":"web"`, "GET", "servers?tag:team=", "")
		c.want(200, "[]", "GET", "servers?tag:team=db", "")
		c.want(400, "one attribute", "PATCH", server, `{"name": "db", "flavor": "flex-8-4"}`)
		c.want(400, "stopped", "PATCH", server, `{"flavor": "flex-8-4"}`)
		c.want(204, "", "PATCH", server, `{"tags": {}}`)
		c.want(200, `"tags":{}`, "GET", server, "")
		c.want(204, "", "DELETE", server, "")
		c.want(404, "Not found.", "DELETE", server, "")
	})
}

func TestABalancersStatusIncludesItsMembers(t *testing.T) {
	c := newClient(t)
	network := c.want(201, `"mtu":9000,"subnets":[]`, "POST", "networks", `{"name": "n", "auto_create_ipv4_subnet": false}`)
	subnet := c.want(201, `"gateway_address":null`, "POST", "subnets", `{"network": "`+network+`", "cidr": "10.1.0.0/24"}`)
	id := c.want(201, `"version":6`, "POST", "load-balancers", `{"name": "b", "flavor": "lb-standard"}`)
	pool := c.want(201, id, "POST", "load-balancers/pools", `{"name": "p", "load_balancer": "`+id+`", "algorithm": "round_robin", "protocol": "tcp"}`)
	c.want(201, `"timeout_client_data_ms":50000`, "POST", "load-balancers/listeners", `{"name": "l", "pool": "`+pool+`", "protocol": "tcp", "protocol_port": 80}`)
	c.want(201, `"expected_codes":["200"]`, "POST", "load-balancers/health-monitors", `{"pool": "`+pool+`", "type": "http"}`)
	balancer, members := "load-balancers/"+id, "load-balancers/pools/"+pool+"/members"
	c.want(200, `"status":"error"`, "GET", balancer, "")
	c.want(400, "private subnet", "POST", members, `{"name": "m", "protocol_port": 80, "subnet": "`+subnet+`", "address": "192.0.2.1"}`)
	c.want(201, `"monitor_port":80`, "POST", members, `{"name": "m", "protocol_port": 80, "subnet": "`+subnet+`", "address": "10.1.0.5"}`)
	c.want(200, `"status":"running"`, "GET", balancer, "")
	c.SetFaults(sim.Faults{UnhealthyMembers: true})
	c.want(200, `"status":"error"`, "GET", balancer, "")
	c.want(200, `"monitor_status":"down"`, "GET", members, "")

	c.want(400, "region", "POST", "floating-ips", `{"ip_version": 4, "region": "lpg", "load_balancer": "`+id+`"}`)
	c.want(201, `"region":null`, "POST", "floating-ips", `{"ip_version": 4, "type": "global", "load_balancer": "`+id+`"}`)
	c.want(400, "in use", "DELETE", "networks/"+network, "")
	c.want(204, "", "DELETE", balancer, "")
	c.want(200, `"load_balancer":null,"next_hop":null`, "GET", "floating-ips", "")
	c.want(404, "", "GET", members, "")
	c.want(204, "", "DELETE", "networks/"+network, "")
}
