package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/atoll-project/atoll/internal/engine"
	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/remote"
	"github.com/atoll-project/atoll/internal/world"
)

// lockReplyLimit makes a writer give a lock up well before the machine would free it.
const lockReplyLimit = nodedoc.LockSilence / 2

// Record reads a control-plane machine's copy of the record. It needs no agent.
func (f *Fleet) Record(ctx context.Context, server world.Server) (world.Seen[*world.Record], error) {
	client, err := f.Connect(ctx, server)
	if err != nil {
		return world.Seen[*world.Record]{}, err
	}
	data, err := call(ctx, client, fmt.Sprintf("if [ -e %[1]s ]; then cat %[1]s; fi", nodedoc.RecordPath), nil, nil)
	if err != nil || len(data) == 0 {
		return world.None[*world.Record](), err
	}
	record, err := world.ParseRecord(data)
	if err != nil {
		return world.Seen[*world.Record]{}, fmt.Errorf("%s: %w", nodedoc.RecordPath, err)
	}
	return world.Have(record), nil
}

// vote is a running "atoll-agent lock".
type vote struct {
	// life ends when the vote is lost or given up; its cause says why.
	life     context.Context
	end      context.CancelCauseFunc
	mu       sync.Mutex
	requests *json.Encoder
	replies  *json.Decoder
}

// Lock takes one machine's vote for the write lock, and returns the revision of its record.
func (f *Fleet) Lock(ctx context.Context, server world.Server, holder string) (engine.Vote, int64, error) {
	client, err := f.Connect(ctx, server)
	if err != nil {
		return nil, 0, err
	}
	stdin, requests := io.Pipe()
	replies, stdout := io.Pipe()
	v := &vote{requests: json.NewEncoder(requests), replies: json.NewDecoder(replies)}
	v.life, v.end = context.WithCancelCause(context.WithoutCancel(ctx))
	context.AfterFunc(v.life, func() {
		requests.Close()
		replies.Close()
	})
	go func() {
		stderr := &lineWriter{}
		err := client.Run(v.life, remote.Command{Line: agent + " lock", Stdin: stdin, Stdout: stdout, Stderr: stderr})
		v.end(errors.Join(errors.New("the machine ended the lock"), stderr.explain(err)))
	}()
	reply, err := v.exchange(ctx, nodedoc.LockRequest{Holder: holder, Halt: f.Destroying()})
	if err == nil && reply.HeldBy != "" {
		err = engine.LockedError{Holder: reply.HeldBy}
	}
	if err != nil {
		v.Release()
		return nil, 0, err
	}
	go v.keepAlive()
	return v, reply.Revision, nil
}

// exchange ends the vote on any failure, since a late reply would answer the wrong request.
func (v *vote) exchange(ctx context.Context, request nodedoc.LockRequest) (nodedoc.LockReply, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, lockReplyLimit)
	defer cancel()
	defer context.AfterFunc(ctx, func() { v.end(fmt.Errorf("no answer about the lock: %w", ctx.Err())) })()
	var reply nodedoc.LockReply
	err := v.requests.Encode(request)
	if err == nil {
		err = v.replies.Decode(&reply)
	}
	if err != nil {
		v.end(err)
		return reply, context.Cause(v.life)
	}
	return reply, nil
}

func (v *vote) keepAlive() {
	for ticks := time.Tick(nodedoc.LockSilence / 6); v.Held(); {
		select {
		case <-ticks:
			_, _ = v.exchange(v.life, nodedoc.LockRequest{}) // A failure ends the vote.
		case <-v.life.Done():
		}
	}
}

func (v *vote) Held() bool { return v.life.Err() == nil }

func (v *vote) Release() { v.end(errors.New("the lock was released")) }

func (v *vote) Store(ctx context.Context, record *world.Record) error {
	data, err := json.Marshal(record)
	if err == nil {
		_, err = v.exchange(ctx, nodedoc.LockRequest{Record: data})
	}
	return err
}
