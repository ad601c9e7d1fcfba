package kinesis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/google/uuid"

	"github.com/headwater-stream/headwater/internal/amazon"
	"github.com/headwater-stream/headwater/internal/shard"
)

// Feed lets a consumer read Kinesis streams, named by name or ARN. It keeps leases and
// checkpoints in DynamoDB as the Kinesis Client Library does, so any number of processes
// share a stream's shards, and can take over from that library's workers.
//
// The zero Feed takes its region, endpoints and credentials from the environment, as
// the AWS command line does, and starts at the oldest record.
type Feed struct {
	Region string
	// Endpoint and TableEndpoint are the URLs of Kinesis and DynamoDB, if not Amazon's usual ones.
	Endpoint, TableEndpoint string
	// Identity is who calls. TableIdentity, if set, takes its place for DynamoDB.
	Identity, TableIdentity Identity

	// Table is the lease table, which is created if it is missing. The default is the consumer's name.
	Table string
	// Worker names this process in the table. The default is the host's name and a random part.
	Worker string
	// Start applies only to shards of which the table knows nothing.
	Start Start

	// Failover is how long a lease lasts without being renewed. The default is 10 seconds.
	Failover time.Duration
	// Idle is the time between reads of a shard that has caught up. The default is a second.
	Idle time.Duration
	// ShardSync is the time between listings while no shard ends. The default is a minute.
	ShardSync time.Duration
	// MaxRecords bounds one read, in which an aggregate counts once. The default and the limit is 10,000.
	MaxRecords int
}

// Start is where a new consumer begins: at the Latest place, at a Time, or if it is
// zero, at the oldest record.
type Start = shard.Start

// Identity says how to get credentials. The zero Identity finds them in the environment,
// the default profile or the machine's role.
type Identity struct {
	Credentials aws.CredentialsProvider
	Profile     string // Of ~/.aws, used if there are no Credentials.
	// Role is the ARN of a role to assume with those credentials.
	Role, RoleSession, ExternalID string
}

// minFailover leaves a renewal time to arrive.
const minFailover = 100 * time.Millisecond

// complete returns the feed with its defaults, if it is valid.
func (f Feed) complete(consumer string) (Feed, error) {
	host, _ := os.Hostname() // The random part is enough.
	f.Table, f.Worker = cmp.Or(f.Table, consumer), cmp.Or(f.Worker, host+":"+uuid.NewString())
	f.Failover, f.Idle, f.ShardSync = cmp.Or(f.Failover, 10*time.Second), cmp.Or(f.Idle, time.Second), cmp.Or(f.ShardSync, time.Minute)
	f.MaxRecords = cmp.Or(f.MaxRecords, shard.MaxRecords)
	for _, endpoint := range []string{f.Endpoint, f.TableEndpoint} {
		if u, err := url.Parse(endpoint); endpoint != "" && (err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil) {
			return f, errors.New("an endpoint must be an http:// or https:// URL without credentials")
		}
	}
	switch {
	case f.MaxRecords < 1 || f.MaxRecords > shard.MaxRecords:
		return f, fmt.Errorf("a read can take 1 to %d records, not %d", shard.MaxRecords, f.MaxRecords)
	case f.Failover < minFailover:
		return f, fmt.Errorf("the failover time must be at least %s, not %s", minFailover, f.Failover)
	case !tableName.MatchString(f.Table):
		return f, fmt.Errorf("%.300q cannot name a DynamoDB table: use 3 to 255 ASCII letters, digits, '.', '_' and '-'", f.Table)
	}
	return f, nil
}

// session is a complete Feed's way to one stream and its lease table.
type session struct {
	Feed
	stream *stream
	table  *table
	client *http.Client
}

// open returns a session to close. It reaches neither service.
func (f Feed) open(ctx context.Context, consumer, name string) (s *session, err error) {
	s = &session{client: &http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       time.Minute,
	}}
	if s.Feed, err = f.complete(consumer); err != nil {
		return nil, err
	}
	account, err := s.account(ctx, f.Identity)
	if err != nil {
		return nil, err
	}
	if s.stream, err = newStream(name, account, f.Endpoint, s.client); err != nil {
		return nil, err
	}
	if f.TableIdentity.isSet() {
		if account, err = s.account(ctx, f.TableIdentity); err != nil {
			return nil, err
		}
	}
	s.table = &table{name: &s.Table, stream: *s.stream.name, client: dynamodb.New(dynamodb.Options{
		Region: cmp.Or(account.Region, s.stream.region), Credentials: account.Credentials, BaseEndpoint: account.Endpoint("DYNAMODB", f.TableEndpoint),
		HTTPClient: s.client, Retryer: newRetryer(),
	})}
	return s, nil
}

func (s *session) close() { s.client.CloseIdleConnections() }

func (id Identity) isSet() bool { return id.Credentials != nil || id.Profile != "" || id.Role != "" }

func (s *session) account(ctx context.Context, id Identity) (amazon.Account, error) {
	settings := map[string]string{"region": s.Region}
	if id.Credentials != nil {
		settings["access_key"] = "" // There is no need to look for any.
	}
	account, err := amazon.Find(ctx, settings, func(name string) (string, bool) {
		switch {
		case id.Profile != "" && name == "AWS_PROFILE":
			return id.Profile, true
		case id.Profile != "" && strings.Contains(name, "ACCESS_KEY"):
			return "", false
		}
		return os.LookupEnv(name)
	})
	if id.Credentials != nil {
		account.Credentials = aws.NewCredentialsCache(id.Credentials)
	}
	if err != nil || id.Role == "" || account.Credentials == nil {
		return account, err
	}
	client := sts.New(sts.Options{
		Region: cmp.Or(account.Region, amazon.DefaultRegion), Credentials: account.Credentials, BaseEndpoint: account.Endpoint("STS", ""), HTTPClient: s.client,
	})
	account.Credentials = aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(client, id.Role, func(o *stscreds.AssumeRoleOptions) {
		if o.RoleSessionName = id.RoleSession; id.ExternalID != "" {
			o.ExternalID = &id.ExternalID
		}
	}), func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = time.Minute })
	if _, err := account.Credentials.Retrieve(ctx); err != nil {
		return account, fmt.Errorf("assume the role %s: %w", id.Role, explain("sts:AssumeRole", err))
	}
	return account, nil
}
