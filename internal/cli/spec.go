package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/atoll-project/atoll/internal/spec"
)

func (a *app) initCommand() *cobra.Command {
	var provider, name string
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Write a commented spec to start from",
		Args:  arguments(0, 0),
		RunE: func(*cobra.Command, []string) error {
			text, err := spec.Template(provider, name)
			if err != nil {
				return err
			}
			if err := createFile(a.file, text); err != nil {
				return err
			}
			return report(a, struct {
				File string `json:"file"`
			}{a.file}, func() { fmt.Fprintf(a.out, "Wrote %s. Read it, then run: %s\n", a.file, a.commandLine("apply")) })
		},
	}
	cmd.Flags().StringVar(&provider, "provider", "local", "the cloud to write the spec for")
	cmd.Flags().StringVar(&name, "name", "demo", "the cluster's name")
	return cmd
}

func createFile(path string, text []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists already; edit it, or name another file with -f", path)
	}
	if err == nil {
		_, err = file.Write(text)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return fmt.Errorf("write the spec: %w; its directory must exist and be writable", err)
	}
	return nil
}

// commandLine is what to type to run a command on the same spec.
func (a *app) commandLine(command string) string {
	if a.file == defaultFile {
		return "atoll " + command
	}
	return fmt.Sprintf("atoll -f %s %s", a.file, command)
}

type validation struct {
	Valid    bool          `json:"valid"`
	Problems spec.Problems `json:"problems"`
}

func (a *app) validateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "validate",
		Short: "Check the spec, with no network and no credentials",
		Args:  arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := spec.Load(cmd.Context(), a.file)
			problems, invalid := errors.AsType[spec.Problems](err)
			if err != nil && !invalid {
				return err
			}
			return errors.Join(err, report(a, validation{!invalid, append(spec.Problems{}, problems...)}, func() {
				if !invalid {
					fmt.Fprintf(a.out, "%s is valid.\n", a.file)
				}
			}))
		},
	}
}

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the spec's JSON Schema, for editors",
		Args:  arguments(0, 0),
		RunE: func(*cobra.Command, []string) error {
			schema, err := spec.Schema()
			if err == nil {
				_, err = fmt.Fprintf(a.out, "%s\n", bytes.TrimSpace(schema))
			}
			return err
		},
	}
}
