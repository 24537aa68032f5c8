// Command packimage writes to standard output an OCI archive that holds one static program.
//
//	packimage REFERENCE PROGRAM
package main

import (
	"log"
	"os"
	"path/filepath"
	"runtime"

	"github.com/atoll-project/atoll/internal/artifact"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: packimage REFERENCE PROGRAM > image.tar")
	}
	inside := "/" + filepath.Base(os.Args[2])
	if err := artifact.WriteImage(os.Stdout, artifact.ImageSpec{
		Reference: os.Args[1], Arch: runtime.GOARCH, Entrypoint: []string{inside}, User: "65532",
		Files: []artifact.ImageFile{{Path: inside, Source: os.Args[2]}},
	}); err != nil {
		log.Fatal(err)
	}
}
