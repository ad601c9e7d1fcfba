package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// probeTimeout bounds Open's check of the brokers.
const probeTimeout = 8 * time.Second

// unanswered is the failure of a request that the broker may or may not have served.
type unanswered struct {
	brokers []string
	cause   error
}

func (e *unanswered) Error() string {
	return fmt.Sprintf("cannot reach Kafka at %s: %v", strings.Join(e.brokers, ","), e.cause)
}

func (e *unanswered) Unwrap() error { return e.cause }

// passing reports whether trying again may help.
func passing(err error) bool {
	if err == nil {
		return false
	}
	return errors.As(err, new(*unanswered)) || kerr.IsRetriable(err) || errors.Is(err, kerr.ConcurrentTransactions)
}

// explain names the cause of a request's failure.
func (c *cluster) explain(err error) error {
	switch {
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return fmt.Errorf("authentication failed: Kafka refused the password of user %q, or does not know the user", c.options.SASL.User)
	case errors.Is(err, kerr.UnsupportedSaslMechanism):
		return fmt.Errorf("authentication failed: Kafka does not accept the SASL mechanism %s", c.options.SASL.Mechanism)
	case errors.Is(err, kerr.IllegalSaslState):
		return errors.New("authentication failed: SASL credentials are set, and Kafka takes none on this port")
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return fmt.Errorf("cannot trust Kafka's TLS certificate: %w", err)
	}
	if refusal, ok := errors.AsType[*kerr.Error](err); ok {
		return c.refused(refusal.Code, nil, "serve a request")
	}
	return &unanswered{c.options.Brokers, err}
}

// refused turns an error code into an error that says what was refused. It is nil for code 0.
func (c *cluster) refused(code int16, message *string, action string, args ...any) error {
	err := kerr.ErrorForCode(code)
	if err == nil {
		return nil
	}
	action = fmt.Sprintf(action, args...)
	if denied(err) {
		who := "an anonymous user"
		if c.options.SASL != nil {
			who = fmt.Sprintf("user %q", c.options.SASL.User)
		}
		return fmt.Errorf("%s has no permission to %s: grant it in Kafka's ACLs (%w)", who, action, err)
	}
	if message != nil && *message != "" {
		return fmt.Errorf("cannot %s: %s (%w)", action, *message, err)
	}
	return fmt.Errorf("cannot %s: %w", action, err)
}

func denied(err error) bool {
	return isAny(err, kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed,
		kerr.TransactionalIDAuthorizationFailed, kerr.ClusterAuthorizationFailed)
}

func isAny(err error, kinds ...error) bool {
	for _, kind := range kinds {
		if errors.Is(err, kind) {
			return true
		}
	}
	return false
}

// probe tries the listed brokers, and then the addresses that they advertise.
func (c *cluster) probe(ctx context.Context) error {
	silent := &unanswered{c.options.Brokers, fmt.Errorf("no answer in %v", probeTimeout)}
	ctx, cancel := context.WithTimeoutCause(ctx, probeTimeout, silent)
	defer cancel()
	for tries, pause, start := 1, newPause(200*time.Millisecond), time.Now(); ; tries++ {
		err := c.greet(ctx)
		if !passing(err) || tries >= len(c.options.Brokers) && time.Since(start) > 2*time.Second {
			return err
		}
		if err := pause.take(ctx); err != nil {
			return err
		}
	}
}

// greet suggests causes where it knows none, since a broker that wants TLS or SASL just hangs up.
func (c *cluster) greet(ctx context.Context) error {
	c.clients.learn(nil) // Each try starts from the listed brokers.
	c.clients.flush(anyBroker)
	resp, err := c.metadata(ctx, anyBroker, []string{})
	if err != nil {
		dial, _ := errors.AsType[*net.OpError](err)
		if !errors.As(err, new(*unanswered)) || dial != nil && dial.Op == "dial" || errors.As(err, new(*kgo.ErrFirstReadEOF)) {
			return err
		}
		hint := "may not be Kafka's, or may require TLS"
		if c.options.TLS != nil {
			hint = "may not use TLS, or may require a client certificate"
		}
		if c.options.SASL == nil {
			hint += " or SASL"
		}
		return fmt.Errorf("%w; the port %s", err, hint)
	}
	err = fmt.Errorf("the cluster has no broker that is ready: %w", kerr.LeaderNotAvailable)
	for _, b := range resp.Brokers {
		if _, err = c.metadata(ctx, b.NodeID, []string{}); err == nil {
			return nil
		}
		err = fmt.Errorf("%w; broker %d advertises the address %s:%d", err, b.NodeID, b.Host, b.Port)
	}
	return err
}
