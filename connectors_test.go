package headwater_test

import (
	"os/exec"
	"strings"
	"testing"
)

func TestRootPackageLinksNoClient(t *testing.T) {
	linked := func(pkg string) string {
		out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", pkg).Output()
		if err != nil {
			t.Fatal(err)
		}
		return string(out)
	}
	library, command := linked("."), linked("./cmd/headwater")
	for _, client := range []string{"jackc/pgx", "go-sql-driver/mysql", "modernc.org/sqlite", "aws/aws-sdk-go-v2", "Azure/azure-sdk-for-go", "twmb/franz-go"} {
		if strings.Contains(library, client) || !strings.Contains(command, client) {
			t.Errorf("%s must be in the command, and not in the root package", client)
		}
	}
}
