package localcloud

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/atoll-project/atoll/internal/localcloud/api"
	"github.com/atoll-project/atoll/internal/localcloud/cloud"
)

const maxRequestBytes = 1 << 20

func newHandler(c *cloud.Cloud, token string) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+api.InventoryPath, func(w http.ResponseWriter, r *http.Request) {
		inventory, err := c.Inventory(r.Context())
		answer(w, inventory, err)
	})
	mux.HandleFunc("POST "+api.NetworksPath, withBody(c.PutNetwork))
	mux.HandleFunc("DELETE "+api.NetworksPath+"/{id}", byID(c.DeleteNetwork))
	mux.HandleFunc("POST "+api.AddressesPath, withBody(c.PutAddress))
	mux.HandleFunc("DELETE "+api.AddressesPath+"/{id}", byID(c.DeleteAddress))
	mux.HandleFunc("POST "+api.BalancersPath, withBody(c.PutBalancer))
	mux.HandleFunc("DELETE "+api.BalancersPath+"/{id}", byID(c.DeleteBalancer))
	mux.HandleFunc("POST "+api.ServersPath, withBody(c.CreateServer))
	mux.HandleFunc("DELETE "+api.ServersPath+"/{id}", byID(c.DeleteServer))
	mux.HandleFunc("POST "+api.ServersPath+"/{id}"+api.StartSuffix, func(w http.ResponseWriter, r *http.Request) {
		server, err := c.StartServer(r.Context(), r.PathValue("id"))
		answer(w, server, err)
	})
	mux.HandleFunc("POST "+api.ServersPath+"/{id}"+api.StopSuffix, byID(c.StopServer))
	mux.HandleFunc("GET "+api.ServersPath+"/{id}"+api.HostKeysSuffix, func(w http.ResponseWriter, r *http.Request) {
		answer(w, c.HostKeys(r.PathValue("id")), nil)
	})
	mux.HandleFunc("POST "+api.GatewaysPath, withBody(c.PutGateway))
	mux.HandleFunc("POST "+api.AccessPath, withBody(c.Access))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		is := func(token string) bool {
			return token != "" && subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) == 1
		}
		if !is(token) && !is(c.InsideToken()) {
			refuse(w, api.Errorf(api.Unauthorized, "the token is not this cloud's"))
			return
		}
		mux.ServeHTTP(w, r)
	})
}

func withBody[Request, Result any](do func(context.Context, Request) (Result, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestBytes))
		// A newer client's setting must not be ignored.
		decoder.DisallowUnknownFields()
		var req Request
		if err := decoder.Decode(&req); err != nil {
			refuse(w, api.Errorf(api.Invalid, "the local cloud's server cannot read the request: %v", err))
			return
		}
		result, err := do(r.Context(), req)
		answer(w, result, err)
	}
}

func byID(do func(ctx context.Context, id string) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		answer(w, struct{}{}, do(r.Context(), r.PathValue("id")))
	}
}

func answer[Result any](w http.ResponseWriter, result Result, err error) {
	if err != nil {
		refuse(w, err)
		return
	}
	send(w, http.StatusOK, result)
}

func refuse(w http.ResponseWriter, err error) {
	body := api.Error{Code: api.Internal, Message: err.Error()}
	if known, ok := errors.AsType[*api.Error](err); ok {
		body.Code = known.Code
	}
	status := http.StatusInternalServerError
	switch body.Code {
	case api.Invalid:
		status = http.StatusBadRequest
	case api.Unauthorized:
		status = http.StatusUnauthorized
	case api.NotFound:
		status = http.StatusNotFound
	case api.Conflict, api.ImageMissing:
		status = http.StatusConflict
	case api.Closing:
		status = http.StatusServiceUnavailable
	}
	send(w, status, body)
}

func send[Body any](w http.ResponseWriter, status int, body Body) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // It fails only if the client has gone.
}
