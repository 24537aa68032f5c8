// Package localcloud is a small real cloud on one Linux host. This package
// holds its processes' entry point and its HTTP face. The machinery is in
// cloud, and client starts and calls the server.
package localcloud
