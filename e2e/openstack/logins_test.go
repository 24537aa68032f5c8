//go:build linux

package openstack

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
)

func testLogins(t *testing.T, p *project) {
	var turnedDown atomic.Bool
	var requests atomic.Int32
	// In the middle of a plan, one request finds its token expired.
	secured := front{tls: true, request: func(r *http.Request) {
		if r.Header.Get("X-Auth-Token") != "" && requests.Add(1) == 5 {
			turnedDown.Store(true)
			r.Header.Set("X-Auth-Token", "expired")
		}
	}}.start(t)
	application := p.send("POST", identity+"/users/"+p.userID+"/application_credentials", "application_credential", `"name": "atoll"`)
	c := p.cluster(smallSpec, "")
	c.Write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secured.Certificate().Raw})))
	c.Write("secure.yaml", "clouds: {split: {auth: {password: "+password+"}}}")
	c.Write("clouds.yaml", "\ufeff"+strings.ReplaceAll(fmt.Sprintf(`clouds:
  split:
    auth: &user {auth_url: "%[1]s", username: %[2]s, project_name: %[2]s, user_domain_name: Default}
    region_name: RegionOne
    identity_api_version: 3
  private:
    auth: {<<: *user, auth_url: "%[3]s/15000", password: %[4]s}
    cacert: ca.pem
  untrusted:
    auth: {<<: *user, auth_url: "%[3]s/15000", password: %[4]s}
  application:
    auth_type: v3applicationcredential
    auth: {auth_url: "%[1]s", application_credential_id: "%[5]s", application_credential_secret: "%[6]s"}
`, p.authURL(), p.name, secured.URL, password, application.ID, application.Secret), "\n", "\r\n"))
	for _, way := range []struct {
		refusal string
		env     []string
	}{
		{"", []string{"OS_CLOUD=split"}},
		{"", []string{"OS_CLOUD=private"}},
		{"", []string{"OS_CLOUD=application"}},
		{"", append(p.env(secured.URL+"/"+identity), "OS_CACERT=ca.pem", "OS_INTERFACE=internal")},
		{"", []string{"OS_AUTH_URL=" + p.authURL(), "OS_USER_ID=" + p.userID, "OS_APPLICATION_CREDENTIAL_NAME=atoll", "OS_APPLICATION_CREDENTIAL_SECRET=" + application.Secret}},
		{"name the cloud's CA with cacert", []string{"OS_CLOUD=untrusted"}},
		{"use one of: application, private, split, untrusted", []string{"OS_CLOUD=geneva"}},
		{`no region "Mars"; use one of RegionOne`, append(p.env(p.authURL()), "OS_REGION_NAME=Mars")},
		{"the credentials are wrong", append(p.env(p.authURL()), "OS_PASSWORD=not-"+password)},
		{"OS_AUTH_URL is not set", nil},
	} {
		requests.Store(0)
		c.Env = way.env
		r := c.Run(onlyInfrastructure("plan")...)
		if worked := r.Code == 0 && strings.Contains(r.Stdout, "shop-control-1"); worked != (way.refusal == "") || !strings.Contains(r.Stderr, way.refusal) {
			t.Errorf("with %q, want the refusal %q: %s", way.env, way.refusal, r)
		}
		if strings.Contains(r.String(), password) || strings.Contains(r.String(), application.Secret) {
			t.Errorf("with %q a secret shows: %s", way.env, r)
		}
	}
	if !turnedDown.Load() {
		t.Error("no token was ever turned down")
	}
}
