// Package manage holds the use cases that read and change an installation, and
// decides who may call each. It knows nothing of HTTP.
package manage
