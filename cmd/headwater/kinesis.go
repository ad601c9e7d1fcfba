package main

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/headwater-stream/headwater/internal/multilang"
	"github.com/headwater-stream/headwater/kinesis"
)

// kinesisStream returns the stream that a name on the command line stands for, if it
// is a kinesis:// uri.
func kinesisStream(name string) (stream string, ok bool) {
	scheme, stream, _ := strings.Cut(name, "://")
	return strings.TrimSuffix(stream, "/"), strings.EqualFold(scheme, "kinesis") && stream != ""
}

// kinesisFeed returns how a properties file says to read a stream. Unless a uri is
// given, the file names the stream too.
func kinesisFeed(p *multilang.Properties, uri string) (feed kinesis.Feed, stream string, err error) {
	stream, _ = kinesisStream(uri)
	if stream = cmp.Or(stream, p.Text("streamArn"), p.Text("streamName")); stream == "" {
		return feed, "", p.Invalid("streamName", "the name of a Kinesis stream")
	}
	feed = kinesis.Feed{
		Region: p.Text("regionName"), Endpoint: withScheme(p.Text("kinesisEndpoint")), TableEndpoint: withScheme(p.Text("dynamoDBEndpoint")),
		Table: p.Text("tableName"), Worker: cmp.Or(p.Text("workerId"), p.Text("workerIdentifier")),
	}
	var errs [7]error
	feed.Start, errs[0] = initialPosition(p)
	feed.MaxRecords, errs[1] = p.Int("maxRecords")
	feed.Failover, errs[2] = p.Duration("failoverTimeMillis", time.Millisecond)
	feed.Idle, errs[3] = p.Duration("idleTimeBetweenReadsInMillis", time.Millisecond)
	feed.ShardSync, errs[4] = p.Duration("shardSyncIntervalMillis", time.Millisecond)
	const provider = "AWSCredentialsProvider"
	feed.Identity, errs[5] = identityOf(p, provider, "kinesisCredentialsProvider")
	feed.TableIdentity, errs[6] = identityOf(p, provider+"DynamoDB", "dynamoDBCredentialsProvider")
	return feed, stream, errors.Join(errs[:]...)
}

// withScheme completes an endpoint that is a bare host, which Java allows.
func withScheme(endpoint string) string {
	if endpoint == "" || strings.Contains(endpoint, "://") {
		return endpoint
	}
	return "https://" + endpoint
}

func initialPosition(p *multilang.Properties) (start kinesis.Start, err error) {
	const key = "initialPositionInStream"
	position := strings.ToUpper(p.Text(key))
	for _, name := range []string{key + "Extended", "timestampAtInitialPositionInStream"} {
		if text := p.Text(name); text != "" {
			// A larger number counts milliseconds, and would skip every record.
			seconds, err := strconv.ParseUint(text, 10, 33)
			if err != nil {
				return start, p.Invalid(name, "a count of seconds since 1970")
			}
			return kinesis.Start{Time: time.Unix(int64(seconds), 0)}, nil
		}
	}
	if position != "" && position != "TRIM_HORIZON" && position != "LATEST" {
		return start, p.Invalid(key, "TRIM_HORIZON or LATEST, unless "+key+"Extended gives a time")
	}
	return kinesis.Start{Latest: position == "LATEST"}, nil
}

// identityOf reads the first of some keys that is set. It has Java classes, separated by
// commas, each with its arguments after bars. The first that names a profile or a role
// counts, since the usual search covers the others.
func identityOf(p *multilang.Properties, keys ...string) (id kinesis.Identity, err error) {
	for _, key := range keys {
		for provider := range strings.SplitSeq(p.Text(key), ",") {
			class, args, named := splitProvider(provider)
			switch {
			case strings.Contains(class, "assumerole") && len(args) > 0:
				return kinesis.Identity{Role: args[0], RoleSession: strings.Join(args[1:min(2, len(args))], ""), ExternalID: named["externalid"]}, nil
			case class == "profilecredentialsprovider" && len(args) < 2:
				if id.Profile = cmp.Or(named["profilename"], strings.Join(args, "")); id.Profile != "" {
					return id, nil
				}
			case class != "" && !usualProvider.MatchString(class):
				// The value is not shown, since arguments may be keys.
				return id, fmt.Errorf("%s names a provider that works only in Java: use DefaultCredentialsProvider, ProfileCredentialsProvider|PROFILE or StsAssumeRoleCredentialsProvider|ROLE|SESSION", key)
			}
		}
	}
	return id, nil
}

var usualProvider = regexp.MustCompile(`^(default(aws)?|environmentvariable|instanceprofile|(ec2)?container|webidentitytoken(file)?)credentialsprovider(chain|wrapper)?$`)

// splitProvider returns a class's name, without its package and in lower case, and its arguments.
func splitProvider(provider string) (class string, args []string, named map[string]string) {
	parts := strings.Split(provider, "|")
	named = map[string]string{}
	for _, part := range parts[1:] {
		part = strings.TrimSpace(part)
		if name, value, found := strings.Cut(part, "="); found && !strings.HasPrefix(part, "arn:") {
			named[strings.ToLower(name)] = value
		} else {
			args = append(args, part)
		}
	}
	return strings.ToLower(strings.TrimSpace(parts[0][strings.LastIndexByte(parts[0], '.')+1:])), args, named
}
