//go:build linux

package openstack

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"regexp"
	"strings"
	"testing"
)

// front stands before all the services, each at /PORT, and sees every request and its answer.
type front struct {
	tls     bool
	request func(*http.Request)
	answer  func(*http.Response) error
}

var (
	servicePath = regexp.MustCompile(`^/(1500\d)(/.*)?$`)
	listPath    = regexp.MustCompile(`/(detail|images|types|networks|subnets|routers|ports|floatingips|security-groups|security-group-rules|loadbalancers|listeners|pools|members|zones|recordsets)$`)
)

func (f front) start(t *testing.T) *httptest.Server {
	server := httptest.NewUnstartedServer(nil)
	proxy := &httputil.ReverseProxy{
		ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			if parts := servicePath.FindStringSubmatch(r.In.URL.Path); parts != nil {
				r.Out.URL.Scheme, r.Out.URL.Host, r.Out.URL.Path, r.Out.Host = "http", "127.0.0.1:"+parts[1], parts[2], ""
			}
			if r.Out.Header.Del("Accept-Encoding"); f.request != nil {
				f.request(r.Out)
			}
		},
		ModifyResponse: func(response *http.Response) error {
			body, err := io.ReadAll(response.Body)
			body = bytes.ReplaceAll(body, []byte("http://127.0.0.1:1500"), []byte(server.URL+"/1500"))
			response.Header.Del("Content-Length")
			if response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(body)), -1; err == nil && f.answer != nil {
				err = f.answer(response)
			}
			return err
		},
	}
	if server.Config.Handler, server.Config.ErrorLog = proxy, proxy.ErrorLog; f.tls {
		server.StartTLS()
	} else {
		server.Start()
	}
	t.Cleanup(server.Close)
	return server
}

func onePerPage(r *http.Request) {
	if r.Method == http.MethodGet && listPath.MatchString(strings.TrimSuffix(r.URL.Path, "/")) {
		query := r.URL.Query()
		query.Set("limit", "1")
		r.URL.RawQuery = query.Encode()
	}
}
