package spec

import (
	"cmp"
	"net/url"
	"regexp"
	"strings"
	"time"
)

// Backups says where etcd's backups go, and how long they stay.
type Backups struct {
	Every   Duration          `json:"every,omitzero" doc:"How often the controller stores a backup in the S3 targets. The default is 1h."`
	Keep    Duration          `json:"keep" default:"14d" doc:"How long a backup is kept. The newest three always are."`
	Targets map[string]Target `json:"targets,omitempty" example:"{near: {directory: {path: backups}}}" doc:"The places that each backup goes to, by name. With none, backups go to a directory in ATOLL_HOME."`
}

// Schedule is 0 if the controller has no target.
func (b Backups) Schedule() time.Duration {
	for _, target := range b.Targets {
		if target.S3 != nil {
			return cmp.Or(b.Every.Duration, time.Hour)
		}
	}
	return 0
}

// Target has exactly one kind of storage set.
type Target struct {
	Directory *Directory `json:"directory,omitempty" doc:"A directory on the operator's machine."`
	S3        *S3        `json:"s3,omitempty" doc:"A bucket of an S3 service."`
}

// Directory is a directory on the operator's machine.
type Directory struct {
	Path string `json:"path" required:"true" example:"backups" doc:"The directory, relative to the spec."`
}

// S3 is a bucket that exists already.
type S3 struct {
	URL       string `json:"url" required:"true" example:"https://objects.example" doc:"The service's http or https address, with no path."`
	Bucket    string `json:"bucket" required:"true" example:"shop-etcd" doc:"The bucket, which must exist."`
	Prefix    string `json:"prefix,omitempty" example:"atoll" doc:"A folder in the bucket."`
	Region    string `json:"region,omitempty" example:"eu-central-1" doc:"The bucket's region. Left out, the service is asked."`
	AccessKey Secret `json:"accessKey" required:"true" example:"{env: S3_KEY}" doc:"Where the access key is found."`
	SecretKey Secret `json:"secretKey" required:"true" example:"{env: S3_SECRET}" doc:"Where the secret key is found."`
}

// Secret says where a secret is found. It has exactly one field set.
type Secret struct {
	Env  string `json:"env,omitempty" example:"S3_KEY" doc:"An environment variable."`
	File string `json:"file,omitempty" example:"s3.key" doc:"A file, relative to the spec."`
}

var (
	bucketSyntax   = regexp.MustCompile(`^[a-z0-9][-a-z0-9.]{1,61}[a-z0-9]$`)
	variableSyntax = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
)

func checkBackups(r *report, c *Cluster, root *place) {
	every := root.at("backups", "every")
	if checkAtLeast(r, every, c.Backups.Every, 10*time.Second); every.given && c.Backups.Schedule() == 0 && root.at("backups", "targets").usable() {
		r.refuse(every, &fault{"the controller cannot reach a directory on the operator's machine", "add a target with s3"})
	}
	for _, name := range sortedKeys(c.Backups.Targets) {
		target, at := c.Backups.Targets[name], root.at("backups", "targets", name)
		if r.full() {
			return
		}
		r.add(at.key, at, nameFault("target name", name))
		switch {
		case (target.Directory == nil) == (target.S3 == nil):
			r.refuse(at, &fault{"a target is either a directory or an S3 bucket", "give it exactly one of directory and s3"})
		case target.S3 != nil:
			checkS3(r, target.S3, at.at("s3"))
		case target.Directory.Path == "":
			r.refuse(at.at("directory", "path"), &fault{"the path is empty", "name a directory"})
		}
	}
}

func checkS3(r *report, s3 *S3, at *place) {
	r.refuse(at.at("url"), mirrorFault(s3.URL))
	if parsed, err := url.Parse(s3.URL); err == nil && (s3.URL == "" || strings.Trim(parsed.Path, "/") != "") {
		r.refuse(at.at("url"), &fault{"this is not the address of a service alone", "write it as https://HOST, and put the rest in bucket and prefix"})
	}
	if !bucketSyntax.MatchString(s3.Bucket) {
		r.refuse(at.at("bucket"), &fault{quote(s3.Bucket) + " is not a valid bucket name", "use 3 to 63 lower-case letters, digits, dots and hyphens"})
	}
	checkSecret(r, s3.AccessKey, at.at("accessKey"))
	checkSecret(r, s3.SecretKey, at.at("secretKey"))
}

// checkSecret quotes no value, in case the secret itself was put there.
func checkSecret(r *report, secret Secret, at *place) {
	switch {
	case (secret.Env == "") == (secret.File == ""):
		r.refuse(at, &fault{"a secret is found in either a variable or a file", "write {env: NAME} or {file: PATH}"})
	case secret.Env != "" && !variableSyntax.MatchString(secret.Env):
		r.refuse(at.at("env"), &fault{"this is not the name of an environment variable", "write the name alone, with no $"})
	}
}
