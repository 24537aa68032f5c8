package cloudhttp

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const token = "s3cret-token"

type reply struct {
	status           int
	body, retryAfter string
	err              error
}

// script answers with its replies in turn, and then with the last for ever. Its clock is the test's simulated one.
type script struct {
	sync.Mutex
	replies []reply
	at      []time.Time
}

func (s *script) RoundTrip(*http.Request) (*http.Response, error) {
	s.Lock()
	defer s.Unlock()
	r := s.replies[min(len(s.at), len(s.replies)-1)]
	if s.at = append(s.at, time.Now()); r.err != nil {
		return nil, r.err
	}
	return &http.Response{StatusCode: r.status, Header: http.Header{"Retry-After": {r.retryAfter}}, Body: io.NopCloser(strings.NewReader(r.body))}, nil
}

func scripted(replies ...reply) (*Client, *script) {
	s := &script{replies: replies}
	return &Client{
		Base: "https://cloud.invalid", Transport: s, Token: func() (string, error) { return token, nil },
		Budget: NewBudget(Limits{PerSecond: 10, Burst: 5, Writes: 2}),
	}, s
}

func TestErrorsKeepTheStatusAndTheCloudsWords(t *testing.T) {
	for body, want := range map[string]string{
		`{"detail": "Quota exceeded."}`:                                          "400 Bad Request: Quota exceeded.",
		`{"name": ["This field is required."]}`:                                  `400 Bad Request: {"name": ["This field is required."]}`,
		"<html><head><style>p{}</style></head><h1>Back &amp; soon</h1>\n</html>": "400 Bad Request: Back & soon",
		`{"detail": "Bearer ` + token + ` \u001b[2J"}`:                           "400 Bad Request: Bearer [credential] [2J",
		"\xff" + strings.Repeat("x", 1000):                                       "400 Bad Request: " + strings.Repeat("x", 400) + "…",
		"":                                                                       "400 Bad Request",
	} {
		c, s := scripted(reply{status: 400, body: body})
		if _, err := Get[[]int](t.Context(), c, "/things?tag:a=b"); err == nil || err.Error() != "GET /things: "+want || len(s.at) != 1 {
			t.Errorf("%q gave %v after %d requests", body, err, len(s.at))
		}
	}
}

func TestOnlyTheAPICanSayThatAThingIsGoneOrAListEmpty(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for body, gone := range map[string]bool{`{"detail": "Not found."}`: true, "<h1>Not Found</h1>": false} {
			if c, _ := scripted(reply{status: 404, body: body}); (Delete(t.Context(), c, "/things/1") == nil) != gone {
				t.Errorf("a 404 with %q should count as gone: %t", body, gone)
			}
		}
		for _, r := range []reply{{status: 200, body: "null"}, {status: 200}, {status: 200, body: "<p>Log in</p>"}, {status: 200, body: "[1,"}, {status: 302, body: "[]"}} {
			c, _ := scripted(r)
			if list, err := Get[[]int](t.Context(), c, "/things"); err == nil {
				t.Errorf("%+v was read as %v", r, list)
			}
		}
	})
}

func TestAReadBacksOffAndEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, s := scripted(reply{err: io.ErrUnexpectedEOF}, reply{status: 502}, reply{status: 503, body: "maintenance"})
		_, err := Get[[]int](t.Context(), c, "/things")
		if err == nil || !strings.Contains(err.Error(), "503 Service Unavailable: maintenance") || len(s.at) != maxTries {
			t.Fatalf("%v after %d requests", err, len(s.at))
		}
		if first, last := s.at[1].Sub(s.at[0]), s.at[maxTries-1].Sub(s.at[maxTries-2]); first > firstPause || last < longestPause/2 {
			t.Errorf("the pauses went from %s to %s", first, last)
		}
	})
}

func TestRetryAfterHoldsTheWholeAccount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		date := time.Now().Add(40 * time.Second).UTC().Format(http.TimeFormat)
		for _, header := range []string{date, "40"} {
			c, s := scripted(reply{status: 429, retryAfter: header}, reply{status: 200, body: "[]"})
			var callers sync.WaitGroup
			for range 2 {
				callers.Go(func() {
					if _, err := Get[[]int](t.Context(), c, "/things"); err != nil {
						t.Error(err)
					}
				})
				synctest.Wait()
			}
			if callers.Wait(); len(s.at) != 3 || s.at[1].Sub(s.at[0]) < 40*time.Second {
				t.Errorf("with %q the requests came at %v", header, s.at)
			}
		}
		c, s := scripted(reply{status: 429, retryAfter: "3600"})
		if _, err := Get[[]int](t.Context(), c, "/things"); err == nil || !strings.Contains(err.Error(), "for 1h0m0s") || !time.Now().Equal(s.at[0]) {
			t.Errorf("a wait past the deadline should fail at once: %v", err)
		}
	})
}

func TestClientsOfOneAccountShareItsBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var accounts Accounts
		start := time.Now()
		for range 25 {
			c, _ := scripted(reply{status: 200, body: "[]"})
			c.Budget = accounts.Budget("one", Limits{PerSecond: 10, Burst: 5, Writes: 1})
			if _, err := Get[[]int](t.Context(), c, "/things"); err != nil {
				t.Fatal(err)
			}
		}
		if took := time.Since(start).Round(time.Millisecond); took != 2*time.Second {
			t.Errorf("20 requests past the burst took %s", took)
		}
	})
}

func TestACreateIsSentAgainOnlyIfItWasTurnedAway(t *testing.T) {
	made, refusedDial := reply{status: 201, body: "7"}, &net.OpError{Op: "dial", Err: errors.New("connection refused")}
	for name, c := range map[string]struct {
		first reply
		// foundAt is the look that finds it, and 0 for none.
		foundAt, posts int
		fails          bool
	}{
		"too many requests":          {first: reply{status: 429}, posts: 2},
		"no connection":              {first: reply{err: refusedDial}, posts: 2},
		"maintenance":                {first: reply{status: 503}, posts: 2},
		"maintenance, and yet made":  {first: reply{status: 503}, foundAt: 1, posts: 1},
		"lost, and listed late":      {first: reply{err: io.EOF}, foundAt: 5, posts: 1},
		"an answer cut short":        {first: reply{status: 201}, foundAt: 1, posts: 1},
		"a gateway's timeout, never": {first: reply{status: 504}, posts: 1, fails: true},
		"refused":                    {first: reply{status: 400}, foundAt: 1, posts: 1, fails: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			client, s := scripted(c.first, made)
			looks := 0
			got, err := Create(t.Context(), client, "/things", "body", func(context.Context) (*int, error) {
				if looks++; looks == c.foundAt {
					return new(7), nil
				}
				return nil, nil
			})
			if len(s.at) != c.posts || (err != nil) != c.fails || (got == 7) == c.fails {
				t.Errorf("%s: %d, %v after %d posts", name, got, err, len(s.at))
			}
		})
	}
}

func TestAMangledTokenIsNeitherSentNorShown(t *testing.T) {
	c, s := scripted(reply{status: 200, body: "[]"})
	c.Token = func() (string, error) { return token + "\nmore", nil }
	if _, err := Get[[]int](t.Context(), c, "/things"); err == nil || strings.Contains(err.Error(), token) || len(s.at) > 0 {
		t.Errorf("%v after %d requests", err, len(s.at))
	}
}
