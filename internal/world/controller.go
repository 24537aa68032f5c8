package world

import (
	"encoding/json"
	"time"
)

// Handover is the part of the record that the controller works from.
type Handover struct {
	// Overlay is a spec.Overlay.
	Overlay json.RawMessage `json:"overlay,omitempty"`
	Paused  bool            `json:"paused,omitempty"`
	// Approved is the last generation of the spec that an operator has applied.
	Approved int64 `json:"approved,omitempty"`
	// Secrets is by name.
	Secrets map[string]SecretMark `json:"secrets,omitempty"`
	// Agents and Controllers map an architecture to the SHA-256 of the program for it.
	Agents      map[string]string `json:"agents,omitempty"`
	Controllers map[string]string `json:"controllers,omitempty"`
	// These are the identity's bindings, which the controller has no file for.
	Projects map[string]string `json:"projects,omitempty"`
	Hosts    map[string]Claim  `json:"hosts,omitempty"`
	Zones    []string          `json:"zones,omitempty"`
}

// SecretMark shows that a secret has changed. Only Revision is ever printed, since a digest would let a weak one be guessed.
type SecretMark struct {
	Digest   string `json:"digest"`
	Revision int    `json:"revision"`
}

// OverlayRecorded replaces what the controller adds to the spec.
type OverlayRecorded struct{ Overlay json.RawMessage }

func (f OverlayRecorded) fold(w *World) {
	w.editRecord().Overlay = f.Overlay
	w.changeAll()
}

// SecretsRecorded replaces the list of the controller's secrets.
type SecretsRecorded struct{ Secrets map[string]SecretMark }

func (f SecretsRecorded) fold(w *World) {
	w.editRecord().Secrets = f.Secrets
	w.changeAll()
}

// PauseSet stops the controller, or lets it go on.
type PauseSet struct{ Paused bool }

func (f PauseSet) fold(w *World) { w.editRecord().Paused = f.Paused }

// ControllerStatus is what the leading controller last said of itself.
type ControllerStatus struct {
	Leader string `json:"leader"`
	// LastPass is when it last had done all that it could.
	LastPass time.Time `json:"lastPass,omitzero"`
	// Problems lists what failed or is held.
	Problems []string `json:"problems"`
	// Commit is the last one whose spec was applied.
	Commit string `json:"commit,omitempty"`
}
