package kinesis

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"

	"github.com/headwater-stream/headwater/internal/task"
)

// A throttled call is tried for about half a minute. After any other failure it is
// better to report soon, since the caller tries again anyway.
const (
	throttledAttempts = 12
	otherAttempts     = 3
	firstDelay        = 200 * time.Millisecond
	maxDelay          = 5 * time.Second
)

// codeOf returns the name of the exception with which a service answered, if it did.
func codeOf(err error) string {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return refusal.ErrorCode()
	}
	return ""
}

func throttled(err error) bool {
	_, usual := retry.DefaultThrottleErrorCodes[codeOf(err)]
	return usual || codeOf(err) == "KMSThrottlingException"
}

func newRetryer() aws.Retryer {
	return retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxAttempts, o.RateLimiter = throttledAttempts, ratelimit.None
		o.Retryables = append(o.Retryables, retry.RetryableErrorCode{Codes: map[string]struct{}{"KMSThrottlingException": {}}})
		o.Backoff = retry.BackoffDelayerFunc(func(attempt int, err error) (time.Duration, error) {
			if attempt >= otherAttempts && !throttled(err) {
				return 0, err
			}
			delay := min(firstDelay<<attempt, maxDelay)
			return delay/2 + rand.N(delay/2), nil
		})
	})
}

// explain makes the error of an action, named as in a policy, fit to show.
func explain(action string, err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("%s: cannot reach the endpoint: %w", action, failed.Err)
	}
	refusal, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		return err
	}
	code := refusal.ErrorCode()
	switch {
	case throttled(err):
		return fmt.Errorf("%s is still throttled (%s): add capacity, or have fewer readers share it", action, code)
	case code == "AccessDeniedException":
		return task.Permanent(fmt.Errorf("access is denied: allow %s (%.300s)", action, refusal.ErrorMessage()))
	case strings.Contains(code, "Signature") || strings.Contains(code, "Token") && code != "ExpiredNextTokenException" || code == "UnrecognizedClientException":
		// The message may repeat the signed request, with its session token.
		return task.Permanent(fmt.Errorf("%s: the credentials are refused (%s): check them, and this machine's clock", action, code))
	}
	err = fmt.Errorf("%s: %s: %.300s", action, code, refusal.ErrorMessage())
	if strings.HasPrefix(code, "KMS") || code == "ResourceNotFoundException" || code == "InvalidArgumentException" || code == "ValidationException" {
		return task.Permanent(err)
	}
	return err
}
