package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headwater-stream/headwater/internal/store"
)

const (
	// transactionTimeout is how long a writer that died may hold up readers, if no
	// worker takes over from it. Brokers look for such transactions every 10 seconds.
	transactionTimeout = 10 * time.Second
	// slowestBytesPerSecond gives a large transaction the time that it needs.
	slowestBytesPerSecond = 2 << 20
	// requestBytes is the size at which a request takes no more batches.
	requestBytes = 8 << 20
	abortTimeout = 5 * time.Second
)

// errLostEpoch says that the producer can write no more, and that its transaction had no effect.
var errLostEpoch = fmt.Errorf("%w, or a transaction timed out", store.ErrFenced)

// producer runs transactions under one transactional id, one at a time. After an
// error, the transaction must be ended or the producer dropped.
//
// A request to commit that got no answer may still reach the broker, and would then
// commit half of the next transaction. So the epoch moves on after any such request.
type producer struct {
	*cluster
	local     *local
	name      string // Empty for one that writes without transactions, and only sends.
	epoch     epoch
	timeout   time.Duration
	stale     bool // A request of this epoch may still be on its way.
	sequences map[partKey]int32
}

// epoch is one holder of a transactional id.
type epoch struct {
	Producer int64
	Number   int16
}

var noEpoch = epoch{-1, -1}

// newProducer fences all earlier holders of the id, and waits until their transaction is decided.
func (s *Store) newProducer(ctx context.Context, name string) (*producer, error) {
	p := &producer{cluster: s.cluster, local: s.local, name: name, epoch: noEpoch, timeout: transactionTimeout}
	return p, p.advance(ctx)
}

// advance starts an epoch, unless another holder has come since the producer's last.
func (p *producer) advance(ctx context.Context) error {
	next, err := p.initID(ctx, p.name, p.epoch, p.timeout)
	if err != nil {
		return fencing(err)
	}
	if p.epoch != noEpoch && next != (epoch{p.epoch.Producer, p.epoch.Number + 1}) {
		return errLostEpoch
	}
	p.epoch, p.stale, p.sequences = next, false, map[partKey]int32{}
	return p.local.put(ctx, epochKind+p.name, next)
}

func (c *cluster) initID(ctx context.Context, name string, from epoch, timeout time.Duration) (next epoch, err error) {
	req := kmsg.NewPtrInitProducerIDRequest()
	req.TransactionalID, req.TransactionTimeoutMillis = unlessEmpty(name), int32(timeout.Milliseconds())
	req.ProducerID, req.ProducerEpoch = from.Producer, from.Number
	err = c.retry(ctx, func() error {
		resp, err := ask[*kmsg.InitProducerIDResponse](ctx, c, anyBroker, req)
		if denied(err) {
			return c.refused(kerr.TransactionalIDAuthorizationFailed.Code, nil, "write with transactional id %s", name)
		} else if err != nil {
			return err
		}
		next = epoch{resp.ProducerID, resp.ProducerEpoch}
		return c.refused(resp.ErrorCode, nil, "write with transactional id %s", name)
	})
	return next, err
}

func unlessEmpty(name string) *string {
	if name == "" {
		return nil
	}
	return &name
}

// fence ends the epoch of whoever holds an id.
func (c *cluster) fence(ctx context.Context, name string) error {
	_, err := c.initID(ctx, name, noEpoch, transactionTimeout)
	return err
}

func fencing(err error) error {
	if isAny(err, kerr.ProducerFenced, kerr.InvalidProducerEpoch, kerr.InvalidProducerIDMapping, kerr.InvalidTxnState, kerr.TransactionAbortable,
		kerr.OutOfOrderSequenceNumber, kerr.UnknownProducerID) {
		return errLostEpoch
	}
	return err
}

// begin opens a transaction of about size bytes on some partitions.
func (p *producer) begin(ctx context.Context, parts []part, size int) error {
	if needed := time.Duration(size/slowestBytesPerSecond) * time.Second; needed > p.timeout {
		p.timeout, p.stale = needed, true
	}
	if p.stale {
		if err := p.advance(ctx); err != nil {
			return err
		}
	}
	req := kmsg.NewPtrAddPartitionsToTxnRequest()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch = p.name, p.epoch.Producer, p.epoch.Number
	for name, parts := range byTopic(parts) {
		t := kmsg.AddPartitionsToTxnRequestTopic{Topic: name}
		for _, part := range parts {
			t.Partitions = append(t.Partitions, part.index)
		}
		req.Topics = append(req.Topics, t)
	}
	return fencing(p.retry(ctx, func() error {
		for _, part := range parts {
			if _, err := p.leaderOf(ctx, part); err != nil {
				return err
			}
		}
		resp, err := ask[*kmsg.AddPartitionsToTxnResponse](ctx, p.cluster, anyBroker, req)
		if err != nil {
			return err
		}
		for _, t := range resp.Topics {
			for _, answer := range t.Partitions {
				if answer.ErrorCode == kerr.UnknownTopicOrPartition.Code {
					p.forget(t.Topic)
				}
				if answer.ErrorCode != 0 && answer.ErrorCode != kerr.OperationNotAttempted.Code {
					return p.refused(answer.ErrorCode, nil, "write to topic %s", t.Topic)
				}
			}
		}
		return nil
	}))
}

// send writes what the outputs have not yet sent. A request takes one batch for
// each partition, and the broker knows a batch that is sent twice by its sequence.
func (p *producer) send(ctx context.Context, outputs ...*output) error {
	for {
		var parts []part
		round, size := map[named]*flight{}, 0
		for _, o := range outputs {
			if o.seal(); len(o.bases) == len(o.batches) || size >= requestBytes {
				continue
			}
			b, sequence := o.batches[len(o.bases)], p.sequences[o.key()]
			b.stamp(p.epoch.Producer, p.epoch.Number, sequence, p.name != "")
			p.sequences[o.key()] = (sequence + int32(b.count())) & math.MaxInt32
			parts, round[o.named()], size = append(parts, o.part), &flight{output: o, batch: b}, size+len(b)
		}
		if len(parts) == 0 {
			return nil
		}
		err := p.byLeader(ctx, parts, func(broker int32, led []part) error {
			return p.produce(ctx, broker, slices.DeleteFunc(led, func(p part) bool { return round[p.named()].taken }), round)
		})
		if err != nil {
			return fencing(err)
		}
	}
}

// flight is a batch on its way.
type flight struct {
	output *output
	batch  rawBatch
	taken  bool
}

func (p *producer) produce(ctx context.Context, broker int32, parts []part, round map[named]*flight) (failure error) {
	if len(parts) == 0 {
		return nil
	}
	req := kmsg.NewPtrProduceRequest()
	req.TransactionID, req.Acks, req.TimeoutMillis = unlessEmpty(p.name), -1, int32(transactionTimeout.Milliseconds())
	for name, parts := range byTopic(parts) {
		t := kmsg.ProduceRequestTopic{Topic: name}
		for _, part := range parts {
			t.Partitions = append(t.Partitions, kmsg.ProduceRequestTopicPartition{Partition: part.index, Records: round[part.named()].batch})
		}
		req.Topics = append(req.Topics, t)
	}
	resp, err := ask[*kmsg.ProduceResponse](ctx, p.cluster, broker, req)
	if err != nil {
		return err
	}
	for _, t := range resp.Topics {
		for _, answer := range t.Partitions {
			if f := round[named{t.Topic, answer.Partition}]; f != nil && answer.ErrorCode == 0 {
				f.taken, f.output.bases = true, append(f.output.bases, store.Offset(answer.BaseOffset))
			} else if f != nil {
				failure = cmp.Or(failure, p.rejected(f, answer))
			}
		}
	}
	for _, part := range parts {
		if failure == nil && !round[part.named()].taken {
			failure = p.unmentioned(part.name)
		}
	}
	return failure
}

func (p *producer) rejected(f *flight, answer kmsg.ProduceResponseTopicPartition) error {
	message := answer.ErrorMessage
	if len(answer.ErrorRecords) > 0 {
		message = answer.ErrorRecords[0].ErrorMessage
	}
	err := p.refused(answer.ErrorCode, message, "write to topic %s", f.output.name)
	if isAny(err, kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord) {
		p.forgetSettings(f.output.id)
	}
	switch {
	case isAny(err, kerr.MessageTooLarge, kerr.RecordListTooLarge):
		return fmt.Errorf("a batch of %d bytes is %w: raise the topic's max.message.bytes, or let Headwater describe its settings: %w", len(f.batch), store.ErrTooLarge, err)
	case errors.Is(err, kerr.InvalidTimestamp):
		return fmt.Errorf("%w; raise the topic's message.timestamp.after.max.ms or message.timestamp.before.max.ms", err)
	}
	return err
}

// end commits or aborts the transaction.
func (p *producer) end(ctx context.Context, commit bool) error {
	req := kmsg.NewPtrEndTxnRequest()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch, req.Commit = p.name, p.epoch.Producer, p.epoch.Number, commit
	uncertain := false
	err := p.retry(ctx, func() error {
		resp, err := ask[*kmsg.EndTxnResponse](ctx, p.cluster, anyBroker, req)
		if err == nil {
			err = p.refused(resp.ErrorCode, nil, "end a transaction")
		}
		// Even a coordinator that answers with a passing error may have logged the decision, unless
		// it turned the request away because it was busy with this id, as it is during a claim.
		uncertain = uncertain || passing(err) && !errors.Is(err, kerr.ConcurrentTransactions)
		return err
	})
	p.stale = p.stale || uncertain
	if err == nil || !commit || !uncertain && errors.Is(fencing(err), errLostEpoch) {
		return fencing(err)
	}
	return &unconfirmed{"may or may not have taken effect", err}
}

// abandon frees the readers that a failed transaction holds up. If it cannot, the
// next holder of the id will, or the timeout.
func (p *producer) abandon(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, abortTimeout)
	defer cancel()
	_ = p.end(ctx, false)
	p.stale = true // Some batches may have been refused, which leaves gaps in their sequences.
}

// abortLeftovers ends the transactions that the directory's last process left open, if
// they are still its own, so that readers need not wait for a claim or a timeout.
func (s *Store) abortLeftovers(ctx context.Context) error {
	held, err := list[epoch](ctx, s.local, epochKind)
	if err != nil || len(held) == 0 {
		return err
	}
	req := kmsg.NewPtrDescribeTransactionsRequest()
	var forgotten store.Changes
	for name := range held {
		req.TransactionalIDs = append(req.TransactionalIDs, name)
		forgotten.Delete([]byte(epochKind + name))
	}
	resp, err := ask[*kmsg.DescribeTransactionsResponse](ctx, s.cluster, anyBroker, req)
	if err != nil {
		s.options.Logger.Warn("cannot look for transactions left open, which will time out", "cause", err)
		return context.Cause(ctx)
	}
	for _, t := range resp.TransactionStates {
		if t.State == "Ongoing" && held[t.TransactionalID] == (epoch{t.ProducerID, t.ProducerEpoch}) {
			if err := s.fence(ctx, t.TransactionalID); err != nil {
				return err
			}
		}
	}
	return s.local.change(ctx, forgotten)
}
