package keystone

import (
	"context"
	"net/http"

	"github.com/gophercloud/gophercloud/v2/pagination"

	"github.com/atoll-project/atoll/internal/cloudhttp"
)

// List reads every page. The caller must check again what it filtered by: a service may
// ignore a filter, and Octavia drops them all after the first page.
func List[T any](ctx context.Context, pager pagination.Pager, extract func(pagination.Page) ([]T, error)) (all []T, err error) {
	for range 5 {
		all = nil
		err = pager.EachPage(ctx, func(_ context.Context, page pagination.Page) (bool, error) {
			items, err := extract(page)
			all = append(all, items...)
			return true, err
		})
		if err == nil {
			return all, nil
		}
		// A page begins after the last item of the one before, which may have been deleted since.
		if len(all) == 0 || (!IsGone(err) && !cloudhttp.HasStatus(err, http.StatusBadRequest)) {
			break
		}
	}
	return nil, err
}

// ListOnce reads a list that has no pages, on which gophercloud's paging fails.
func ListOnce[T any](ctx context.Context, pager pagination.Pager, extract func(pagination.Page) ([]T, error)) ([]T, error) {
	page, err := pager.AllPages(ctx)
	if err != nil {
		return nil, err
	}
	return extract(page)
}

// IsGone reports whether a service says that a thing does not exist.
func IsGone(err error) bool { return cloudhttp.HasStatus(err, http.StatusNotFound) }

// UnlessGone is the outcome of a delete.
func UnlessGone(err error) error {
	if IsGone(err) {
		return nil
	}
	return err
}
