// Command workload is the sample application of the demo and the end-to-end tests.
//
//	workload serve       answer on port 8080; /bytes/N gives N bytes
//	workload get URL     print what a URL answers
//	workload await URL   the same, as soon as it does answer
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/atoll-project/atoll/internal/wait"
)

const (
	largestAnswer = 16 << 20
	// lameDuck keeps a stopping pod answering until every node has taken it out of its Service.
	lameDuck = 4 * time.Second
)

func main() {
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 1 && args[0] == "serve":
		err = serve()
	case len(args) == 2 && args[0] == "get":
		err = get(context.Background(), args[1], os.Stdout)
	case len(args) == 2 && args[0] == "await":
		err = wait.For(context.Background(), args[1], time.Minute, func(ctx context.Context) error { return get(ctx, args[1], os.Stdout) })
	default:
		log.Fatal("usage: workload serve | get URL | await URL")
	}
	if err != nil {
		log.Fatal(err)
	}
}

func serve() error {
	name, err := os.Hostname()
	if err != nil {
		return err
	}
	if err := serveBehindBalancer(context.Background(), os.Getenv("NODE")); err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "Hello from %s to %s\n", name, r.RemoteAddr)
	})
	routes.HandleFunc("GET /bytes/{count}", func(w http.ResponseWriter, r *http.Request) {
		count, _ := strconv.Atoi(r.PathValue("count"))
		fmt.Fprint(w, strings.Repeat("x", min(max(count, 0), largestAnswer)))
	})
	server := &http.Server{Addr: ":8080", Handler: routes, ReadHeaderTimeout: 5 * time.Second}
	stopping, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	closed := make(chan error, 1)
	context.AfterFunc(stopping, func() {
		time.AfterFunc(lameDuck, func() { closed <- server.Shutdown(context.Background()) })
	})
	log.Printf("%s is serving", name)
	if err := server.ListenAndServe(); stopping.Err() == nil {
		return err
	}
	return <-closed
}

func get(ctx context.Context, url string, out io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	// A new connection each time, so that every request goes through the Service.
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s", url, response.Status)
	}
	_, err = io.Copy(out, response.Body)
	return err
}
