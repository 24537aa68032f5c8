package cloudhttp

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
)

// Transport gives a vendor's SDK what Client has. An answer that is no success becomes an *Error,
// and a POST is sent again only if it was turned away unheard: Make does the rest.
type Transport struct {
	Budget *Budget
	// Base is nil for the usual one, which honours the proxy variables.
	Base http.RoundTripper
	// Credential names the header that holds one, and Secrets lists others. None shows in an error.
	Credential string
	Secrets    []string
	// Harmless reports whether a POST does no harm if it arrives twice. It may be nil.
	Harmless func(*http.Request) bool
}

// RoundTrip implements http.RoundTripper.
func (t *Transport) RoundTrip(request *http.Request) (response *http.Response, err error) {
	var body []byte
	if request.Body != nil {
		body, err = io.ReadAll(request.Body)
		if err = errors.Join(err, request.Body.Close()); err != nil {
			return nil, err
		}
	}
	again := []outcome{unheard, unavailable, unclear}
	if request.Method == http.MethodPost && (t.Harmless == nil || !t.Harmless(request)) {
		again = again[:1]
	}
	err = t.Budget.repeat(request.Context(), func() error {
		var answer []byte
		if response, answer, err = t.exchange(request, request.URL.Path, body); err != nil { //nolint:bodyclose // exchange has closed it.
			return err
		}
		// An SDK would take a proxy's page for an empty list.
		if request.Method == http.MethodGet && !json.Valid(answer) {
			return lostError{fmt.Errorf("the answer for %s is not the API's; check the API's URL and any proxy", request.URL.Path)}
		}
		response.Body = io.NopCloser(bytes.NewReader(answer))
		return nil
	}, again...)
	if err != nil {
		return nil, err
	}
	return response, nil
}

// exchange makes one request. It follows no redirect, which would take the credential elsewhere, or turn a write into a read.
func (t *Transport) exchange(request *http.Request, route string, body []byte) (*http.Response, []byte, error) {
	method := request.Method
	release, err := t.Budget.take(request.Context(), method != http.MethodGet)
	if err != nil {
		return nil, nil, fmt.Errorf("%s %s: waiting for the account's request budget: %w", method, route, err)
	}
	defer release()
	limit := writeLimit
	if method == http.MethodGet {
		limit = readLimit
	}
	ctx, cancel := context.WithTimeout(request.Context(), limit)
	defer cancel()
	request = request.Clone(ctx)
	if request.Body, request.ContentLength = http.NoBody, int64(len(body)); len(body) > 0 {
		request.Body = io.NopCloser(bytes.NewReader(body))
	}
	base := t.Base
	if base == nil {
		base = http.DefaultTransport
	}
	response, err := base.RoundTrip(request)
	if err != nil {
		err = fmt.Errorf("%s %s://%s%s: %w", method, request.URL.Scheme, request.URL.Host, request.URL.Path, err)
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
			return nil, nil, err
		}
		return nil, nil, lostError{err}
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, largestBody))
	// 300 is how an API lists its versions.
	if response.StatusCode < http.StatusOK || response.StatusCode > http.StatusMultipleChoices {
		secrets := append(slices.Clone(t.Secrets), strings.TrimPrefix(request.Header.Get(t.Credential), "Bearer "))
		return nil, nil, &Error{method, route, response.StatusCode, wordsOf(answer, secrets), json.Valid(answer), retryAfter(response.Header)}
	}
	if err != nil {
		return nil, nil, lostError{fmt.Errorf("%s %s: read the answer: %w", method, route, err)}
	}
	return response, answer, nil
}
