package main

import (
	"context"
	"embed"
	"fmt"
	"hash/crc32"
	"log"
	"os"
	"path/filepath"
	"strings"
)

//go:embed peers
var peerSources embed.FS

// file is something that the steps of an installation need.
type file struct {
	name    string
	content []byte
}

// install returns a peer's directory in the cache, which it has the steps fill if
// no earlier run finished doing so.
func (s settings) install(ctx context.Context, name string, steps func(dir string) []command, files ...file) (string, error) {
	dir := filepath.Join(s.cache, name)
	finished := filepath.Join(dir, "installed")
	if _, err := os.Stat(finished); err == nil {
		return dir, nil
	}
	log.Printf("installing %s in %s", name, dir)
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return "", err
	}
	for _, f := range files {
		if err := os.WriteFile(filepath.Join(dir, f.name), f.content, 0o666); err != nil {
			return "", err
		}
	}
	for _, step := range steps(dir) {
		step.dir = dir
		if err := step.run(ctx, os.Stderr); err != nil {
			return "", fmt.Errorf("install %s: %w", name, err)
		}
	}
	return dir, os.WriteFile(finished, nil, 0o666)
}

// installGo builds a command in a module of its own, and returns its path.
func (s settings) installGo(ctx context.Context, name, pkg, version string) (string, error) {
	dir, err := s.install(ctx, name+"-"+version, func(dir string) []command {
		return goSteps([]string{"get", pkg + "@v" + version}, []string{"build", "-o", executable(dir, name), pkg})
	})
	return executable(dir, name), err
}

// installConda installs a package from conda-forge, and returns its directory of programs.
func (s settings) installConda(ctx context.Context, pkg, version string) (string, error) {
	dir, err := s.install(ctx, pkg+"-"+version, func(dir string) []command {
		return []command{{args: []string{
			"micromamba", "create", "--yes", "--prefix", filepath.Join(dir, "env"),
			"--override-channels", "--channel", "conda-forge", pkg + "==" + version,
		}}}
	})
	return filepath.Join(dir, "env", "bin"), err
}

// goSteps makes a module, and runs go in it with each list of arguments.
func goSteps(lists ...[]string) (steps []command) {
	for _, args := range append([][]string{{"mod", "init", "peer"}}, lists...) {
		steps = append(steps, command{args: append([]string{"go"}, args...), env: []string{"GOWORK=off", "CGO_ENABLED=0"}})
	}
	return steps
}

// installSource installs a peer that needs a program from the folder peers. A change to the
// program, the files or the steps installs it anew.
func (s settings) installSource(ctx context.Context, name, source string, steps func(dir string) []command, files ...file) (string, error) {
	content, err := peerSources.ReadFile("peers/" + source)
	if err != nil {
		return "", err
	}
	files = append(files, file{source, content})
	return s.install(ctx, fmt.Sprintf("%s-%08x", name, crc32.ChecksumIEEE(fmt.Append(nil, files, steps("")))), steps, files...)
}

// slf4j gets Java's errors to its standard error.
const slf4j = "org.slf4j:slf4j-simple:1.7.36"

// installJava compiles a source against artifacts from Maven, each named group:artifact:version.
func (s settings) installJava(ctx context.Context, name, source string, artifacts ...string) (string, error) {
	pom := "<project><modelVersion>4.0.0</modelVersion><groupId>peer</groupId><artifactId>peer</artifactId><version>1</version><dependencies>"
	for _, artifact := range artifacts {
		parts := strings.Split(artifact, ":")
		pom += fmt.Sprintf("<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>", parts[0], parts[1], parts[2])
	}
	return s.installSource(ctx, name, source, func(dir string) []command {
		return []command{
			{args: []string{"mvn", "--batch-mode", "--quiet", "-DoutputDirectory=libs", "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"}},
			// The two lints that are off are about the peers' jars.
			{args: []string{"javac", "-Xlint:all,-path,-classfile", "-Werror", "-proc:none", "-cp", classPath(dir), source}},
		}
	}, file{"pom.xml", []byte(pom + "</dependencies></project>")})
}
