// Package amazon finds the credentials, region and endpoints with which the
// connectors reach Amazon's services. The root package must not import it.
package amazon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"

	"github.com/headwater-stream/headwater/internal/task"
)

// DefaultRegion answers requests that are for no region in particular.
const DefaultRegion = "us-east-1"

// Account says who calls, and where.
type Account struct {
	Region      string                  // Empty if nothing names one.
	Credentials aws.CredentialsProvider // Nil if there are none.

	env             func(string) string
	profileEndpoint string
}

// Endpoint returns the given URL, or else the one that is configured for a service
// such as "S3". It is nil for Amazon's own.
func (a Account) Endpoint(service, given string) *string {
	if endpoint := cmp.Or(given, a.env("AWS_ENDPOINT_URL_"+service), a.env("AWS_ENDPOINT_URL"), a.profileEndpoint); endpoint != "" {
		return &endpoint
	}
	return nil
}

// Find follows the SDK's rules, which it would itself apply to the wrong environment:
// that of this process. The settings region, access_key, secret_key and session_token
// come first.
func Find(ctx context.Context, settings map[string]string, lookup func(string) (string, bool)) (Account, error) {
	env := func(name string) string {
		value, _ := lookup(name)
		return value
	}
	file := func(variable, name string) []string {
		if home := cmp.Or(env("HOME"), env("USERPROFILE")); env(variable) == "" && home != "" {
			return []string{filepath.Join(home, ".aws", name)}
		}
		return []string{env(variable)}
	}
	configs, keys := file("AWS_CONFIG_FILE", "config"), file("AWS_SHARED_CREDENTIALS_FILE", "credentials")
	name := cmp.Or(env("AWS_PROFILE"), config.DefaultSharedConfigProfile)
	id, keyGiven := settings["access_key"]
	secret, token := settings["secret_key"], settings["session_token"]
	if !keyGiven {
		id, secret, token = env("AWS_ACCESS_KEY_ID"), env("AWS_SECRET_ACCESS_KEY"), env("AWS_SESSION_TOKEN")
		keyGiven = id != ""
	}
	profile, err := config.LoadSharedConfigProfile(ctx, name, func(o *config.LoadSharedConfigOptions) { o.ConfigFiles, o.CredentialsFiles = configs, keys })
	_, absent := errors.AsType[config.SharedConfigProfileNotExistError](err)
	if err != nil && !keyGiven && (!absent || env("AWS_PROFILE") != "") {
		return Account{}, task.Permanent(fmt.Errorf("read the AWS profile %s: %w", name, err))
	}

	account := Account{
		Region: cmp.Or(settings["region"], env("AWS_REGION"), env("AWS_DEFAULT_REGION"), profile.Region),
		env:    env, profileEndpoint: profile.BaseEndpoint,
	}
	if keyGiven {
		if id != "" {
			account.Credentials = credentials.NewStaticCredentialsProvider(id, secret, token)
		}
		return account, nil
	}

	load := []func(*config.LoadOptions) error{
		config.WithSharedConfigFiles(configs), config.WithSharedCredentialsFiles(keys), config.WithRegion(cmp.Or(account.Region, DefaultRegion)),
	}
	if !absent {
		load = append(load, config.WithSharedConfigProfile(name))
	}
	if strings.EqualFold(env("AWS_EC2_METADATA_DISABLED"), "true") {
		load = append(load, config.WithEC2IMDSClientEnableState(imds.ClientDisabled))
	}
	account.Credentials, err = findCredentials(ctx, load)
	if signsIn := profile.RoleARN + profile.CredentialProcess + profile.SSOAccountID; err != nil && (signsIn != "" || env("AWS_PROFILE") != "") {
		return account, fmt.Errorf("get the credentials of the AWS profile %s: %w", name, err)
	}
	return account, nil
}

// findCredentials returns those of a profile, or else of this machine's role.
func findCredentials(ctx context.Context, load []func(*config.LoadOptions) error) (aws.CredentialsProvider, error) {
	cfg, err := config.LoadDefaultConfig(ctx, load...)
	if err != nil {
		return nil, err
	}
	found, err := cfg.Credentials.Retrieve(ctx)
	if err != nil {
		return nil, err
	}
	if found.Source == config.CredentialsSourceName {
		return nil, errors.New("the only key is in the environment of another process")
	}
	return cfg.Credentials, nil
}
