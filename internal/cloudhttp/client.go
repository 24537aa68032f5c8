package cloudhttp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

const (
	readLimit  = 30 * time.Second
	writeLimit = 2 * time.Minute
	// maxTries spans some 15 seconds. A cloud that names a time gets until the caller's deadline, up to longestWait.
	maxTries    = 8
	longestWait = 5 * time.Minute
	// appearLimit is how long a thing whose create went unanswered is looked for.
	appearLimit = 30 * time.Second
	largestBody = 256 << 20
)

// Client calls one JSON API. It is safe for concurrent use.
type Client struct {
	// Base is the URL that paths are added to.
	Base string
	// Token is sent as a bearer token, to Base alone, and shows in no error.
	Token  func() (string, error)
	Budget *Budget
	// Transport is nil for the usual one, which honours the proxy variables.
	Transport http.RoundTripper
}

// Get reads a path.
func Get[Result any](ctx context.Context, c *Client, path string) (result Result, err error) {
	err = c.Budget.repeat(ctx, func() error {
		answer, err := c.send(ctx, http.MethodGet, path, nil)
		if err == nil {
			result, err = decode[Result](path, answer)
		}
		return err
	}, unheard, unavailable, unclear)
	return result, err
}

// Change sends a request that does no harm if it arrives twice. body is nil for none.
func Change[Body any](ctx context.Context, c *Client, method, path string, body *Body) error {
	data, err := encode(body)
	if err != nil {
		return err
	}
	return c.Budget.repeat(ctx, func() error {
		_, err := c.send(ctx, method, path, data)
		return err
	}, unheard, unavailable, unclear)
}

// Once is for a call that must not happen twice, and whose effect the API does not show. A lost answer counts as a success.
func Once(ctx context.Context, budget *Budget, call func() error) error {
	err := budget.repeat(ctx, call, unheard, unavailable)
	if _, answered := errors.AsType[*Error](err); err != nil && !answered && outcomeOf(err) == unclear {
		return ctx.Err()
	}
	return err
}

// Trigger posts to a path with no body, as Once does.
func Trigger(ctx context.Context, c *Client, path string) error {
	return Once(ctx, c.Budget, func() error {
		_, err := c.send(ctx, http.MethodPost, path, nil)
		return err
	})
}

// Delete succeeds if the API says that the thing is gone already.
func Delete(ctx context.Context, c *Client, path string) error {
	if err := Change[struct{}](ctx, c, http.MethodDelete, path, nil); !HasStatus(err, http.StatusNotFound) {
		return err
	}
	return nil
}

// Create posts a new thing, as Make does.
func Create[Body, Result any](ctx context.Context, c *Client, path string, body Body, find func(context.Context) (*Result, error)) (result Result, err error) {
	data, err := encode(&body)
	if err != nil {
		return result, err
	}
	return Make(ctx, c.Budget, func() (result Result, err error) {
		answer, err := c.send(ctx, http.MethodPost, path, data)
		if err != nil {
			return result, err
		}
		return decode[Result](path, answer)
	}, find)
}

// Make calls create. find looks for the new thing, and returns nil if it is not there. The
// call is repeated only if the cloud turned it away, and never after an answer that was lost.
func Make[Result any](ctx context.Context, budget *Budget, create func() (Result, error), find func(context.Context) (*Result, error)) (result Result, err error) {
	look := func(ctx context.Context) (bool, error) {
		found, err := find(ctx)
		if found != nil {
			result = *found
		}
		return found != nil, err
	}
	var last error
	err = budget.repeat(ctx, func() error {
		if last != nil && outcomeOf(last) == unavailable {
			if found, err := look(ctx); found || err != nil {
				return err
			}
		}
		result, last = create()
		return last
	}, unheard, unavailable)
	if err == nil || outcomeOf(err) != unclear {
		return result, err
	}
	if missing := Poll(ctx, "it to show in the lists", appearLimit, look); missing != nil {
		return result, fmt.Errorf("%w; it may still be made, so it was not asked for again (%w); run the command again", err, missing)
	}
	return result, nil
}

func encode[Body any](body *Body) ([]byte, error) {
	if body == nil {
		return nil, nil
	}
	return json.Marshal(body)
}

// decode takes a success with a body of another form, such as a proxy's page, for an answer that was lost.
func decode[Result any](path string, answer []byte) (result Result, err error) {
	if err = json.Unmarshal(answer, &result); err == nil && string(bytes.TrimSpace(answer)) == "null" {
		err = errors.New("it is null")
	}
	if err != nil {
		return result, lostError{fmt.Errorf("the answer for %s is not the API's (%w); check the API's URL and any proxy", path, err)}
	}
	return result, nil
}

// repeat tries until there is an outcome that is not among the given ones.
func (b *Budget) repeat(ctx context.Context, try func() error, again ...outcome) error {
	giveUp := time.Now().Add(longestWait)
	if deadline, has := ctx.Deadline(); has && deadline.Before(giveUp) {
		giveUp = deadline
	}
	for tries := 1; ; tries++ {
		err := try()
		if err == nil || !slices.Contains(again, outcomeOf(err)) {
			return err
		}
		pause, told := backoff(tries-1), false
		if answer, ok := errors.AsType[*Error](err); ok && answer.RetryAfter > 0 {
			pause, told = answer.RetryAfter, true
		}
		if (tries >= maxTries && !told) || time.Until(giveUp) < pause {
			return err
		}
		if told {
			b.pause(pause)
		}
		if cut := letPass(ctx, pause); cut != nil {
			return fmt.Errorf("%w after %w", cut, err)
		}
	}
}

// send makes one request.
func (c *Client) send(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	token, err := c.Token()
	if err != nil {
		return nil, err
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errors.New("the token has a space, a line end or a special character in it; put in the token alone")
	}
	request, err := http.NewRequestWithContext(ctx, method, c.Base+path, nil)
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + token}, "Accept": {"application/json"}, "User-Agent": {"atoll"}}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	route, _, _ := strings.Cut(path, "?")
	transport := Transport{Budget: c.Budget, Base: c.Transport, Credential: "Authorization"}
	_, answer, err := transport.exchange(request, route, body) //nolint:bodyclose // exchange has closed it.
	return answer, err
}
