package artifact

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"
)

// address is a URL that prints without its credentials and query.
type address struct{ url *url.URL }

func (a address) String() string {
	return (&url.URL{Scheme: a.url.Scheme, Host: a.url.Host, Path: a.url.Path}).String()
}

func (d downloader) resolve(location string) (address, error) {
	if d.mirror == "" {
		direct, err := url.Parse("https://" + location)
		return address{direct}, err
	}
	mirror, err := url.Parse(d.mirror)
	if err != nil || mirror.Host == "" || (mirror.Scheme != "http" && mirror.Scheme != "https") {
		// Both the text and the parser's error may hold a password.
		return address{}, errors.New("downloads.mirror is not an http or https URL: write it as https://HOST/PATH, with special characters in a password percent-encoded")
	}
	if mirror.Path == "" {
		mirror.Path = "/"
	}
	return address{mirror.JoinPath(location)}, nil
}

// permanentError is a failure that another attempt would only repeat.
type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// get asks for a file from offset on. The request and every read of the body
// fail once the server has been silent for d.stall.
func (d downloader) get(ctx context.Context, from address, offset int64) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	watched := &watchedBody{cancel: cancel, limit: d.stall, body: http.NoBody}
	watched.timer = time.AfterFunc(d.stall, func() { cancel(fmt.Errorf("the transfer stalled for %s", d.stall)) })
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, from.url.String(), nil)
	if err != nil {
		watched.Close()
		return nil, permanentError{withoutURL(err)}
	}
	request.Header.Set("User-Agent", "atoll")
	if offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	response, err := d.client.Do(request)
	if err != nil {
		watched.Close()
		err = withoutURL(err)
		if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
			return nil, permanentError{fmt.Errorf("%w; add the server's CA to this host's trusted certificates", err)}
		}
		return nil, err
	}
	watched.body, response.Body = response.Body, watched
	if err := statusError(response.StatusCode, offset > 0); err != nil {
		watched.Close()
		return nil, err
	}
	return response, nil
}

// withoutURL drops the URL that net/http puts in its errors, since it shows
// the user name, which is often a token.
func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}

func statusError(code int, ranged bool) error {
	answer := fmt.Sprintf("the server answered %d %s", code, http.StatusText(code))
	switch {
	case code == http.StatusOK,
		ranged && (code == http.StatusPartialContent || code == http.StatusRequestedRangeNotSatisfiable):
		return nil
	case code == http.StatusRequestTimeout, code == http.StatusTooManyRequests, code >= 500:
		return errors.New(answer)
	case code == http.StatusNotFound, code == http.StatusGone:
		return permanentError{errors.New(answer + "; check that this version has been released, and that downloads.mirror, if set, carries it")}
	default:
		return permanentError{errors.New(answer + "; check the address and credentials of downloads.mirror, and any proxy")}
	}
}

type watchedBody struct {
	body   io.ReadCloser
	timer  *time.Timer
	limit  time.Duration
	cancel context.CancelCauseFunc
}

// Read runs the timer only while it waits, so that a slow disk is not taken for a stall.
func (w *watchedBody) Read(p []byte) (int, error) {
	w.timer.Reset(w.limit)
	defer w.timer.Stop()
	return w.body.Read(p)
}

func (w *watchedBody) Close() error {
	w.timer.Stop()
	defer w.cancel(nil)
	return w.body.Close()
}
