package preview

// A wrong id would drop records, and a wrong time would reject them. So a column is
// chosen only if both its name and all of its sampled values fit.

import (
	"regexp"
	"slices"
	"strings"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/format/json"
	"github.com/headwater-stream/headwater/internal/sql/catalog"
)

// These match names as plain returns them. The lists go from the best to the worst.
var (
	updateNames = regexp.MustCompile(`^(last|date|time)?(updated?|modified|changed|edited)(at|on|date|time|datetime|timestamp|ts|utc)?$|^systemmodstamp$`)
	statusNames = regexp.MustCompile(`(status|^state|^stage)$`)
	timeNames   = []*regexp.Regexp{
		regexp.MustCompile(`^(event|occurred)?(timestamp|time|ts|datetime|at)$`),
		regexp.MustCompile(`^(date|time)?(created?|creation|published|inserted|sent|received|logged)(at|on|date|time|datetime|timestamp|ts|utc)?$`),
		regexp.MustCompile(`(date|time|timestamp)$`),
	}
)

func plain(name string) string {
	return strings.ToLower(strings.ReplaceAll(nonWord.ReplaceAllString(name, ""), "_", ""))
}

// choose settles the kind of source, and the properties that the sample shows.
func (p *proposal) choose() {
	id := -1
	if !p.sample.Identified {
		id = p.idColumn()
	}
	changing := slices.IndexFunc(p.sample.Columns, func(f column.Field) bool {
		return updateNames.MatchString(plain(f.Name)) || statusNames.MatchString(plain(f.Name)) && f.Type.Kind == column.KindString
	})
	eventLike := p.sample.Log || p.index("event_id") >= 0 || id >= 0 && plain(p.sample.Columns[id].Name) == "eventid" ||
		p.index("order") >= 0 && p.index("cursor") < 0
	if id >= 0 && changing >= 0 && !eventLike {
		p.key = id
		p.notef("These records have %s, so they look as if they change. A table keeps the latest of each.", spellName(p.sample.Columns[changing].Name))
		if p.index("cursor") < 0 && (p.sample.Paging != "" || p.index("query") >= 0) {
			p.notef("Each poll reads them all, and deletes the rows that are gone. To fetch only changes, set cursor.")
		}
		return
	}
	if id >= 0 {
		p.add("event_id", p.pathOf(id))
	}
	sequence := id
	if at, inSeconds := p.timeColumn(); at >= 0 {
		sequence = at
		name := p.sample.Columns[at].Name
		if strings.ToUpper(name) != name || nonWord.MatchString(name) {
			name = column.QuoteName(name)
		} else {
			name = strings.ToLower(name)
		}
		if p.add("timestamp", name); inSeconds {
			p.add("timestamp_format", catalog.EpochSeconds)
		}
	}
	if p.sample.Paging != "" && sequence >= 0 && descends(p.rows.Children[sequence]) {
		p.add("order", "newest_first")
	}
}

// idColumn returns the column that identifies a record, or -1. One that is named after
// something else, such as user_id among clicks, may be unique in a sample by chance.
func (p *proposal) idColumn() int {
	thing := plain(p.name[strings.LastIndexByte(p.name, '_')+1:])
	names := []string{"eventid", "id", "uuid", "guid", "gid", "sid", "sha", thing + "id"}
	for _, plural := range [][2]string{{"s", ""}, {"es", ""}, {"ies", "y"}} {
		if stem, ok := strings.CutSuffix(thing, plural[0]); ok {
			names = append(names, stem+plural[1]+"id")
		}
	}
	for _, name := range names {
		for i, f := range p.sample.Columns {
			if plain(f.Name) == name && isUnique(p.rows.Children[i]) && !p.countsRows(p.rows.Children[i]) {
				return i
			}
		}
	}
	return -1
}

// countsRows reports whether a column may only number the rows of each of several files.
func (p *proposal) countsRows(v *column.Vector) bool {
	return p.sample.Paging == "" && strings.Contains(p.get("uri"), "*") && len(v.Ints) > 0 && v.Ints[0] <= 1
}

func isUnique(v *column.Vector) bool {
	if !slices.Contains([]column.Kind{column.KindString, column.KindBigInt, column.KindInt}, v.Type.Kind) {
		return false
	}
	met := map[string]bool{}
	for i := range v.Len {
		if v.IsNull(i) || v.Type.Kind == column.KindString && v.Text(i) == "" {
			return false
		}
		met[string(v.AppendKey(nil, i))] = true
	}
	return len(met) == v.Len
}

// pathOf returns the path to a column's member, as the records spell it.
func (p *proposal) pathOf(i int) string {
	name := p.sample.Columns[i].Name
	member := strings.ToLower(name)
	for _, record := range p.sample.Records[:min(1, len(p.sample.Records))] {
		_, _ = json.Entries(record, '{', func(spelt, _ []byte) { // The record is valid.
			if string(spelt) == name || strings.ToUpper(string(spelt)) == name {
				member = string(spelt)
			}
		})
	}
	return json.Path{}.Member(member).String()
}

// A number is taken for a time if it counts the seconds or milliseconds to a year
// from 2001 to 2096.
const firstSecond, lastSecond = 1_000_000_000, 4_000_000_000

// timeColumn returns the column that says when a record happened, or -1.
func (p *proposal) timeColumn() (at int, inSeconds bool) {
	for _, names := range timeNames {
		for i, f := range p.sample.Columns {
			v := p.rows.Children[i]
			if !names.MatchString(plain(f.Name)) || v.Len == 0 || slices.Contains(v.Nulls, true) {
				continue
			}
			counts := func(unit int64) bool {
				return f.Type.Kind == column.KindBigInt && slices.Min(v.Ints) >= firstSecond*unit && slices.Max(v.Ints) < lastSecond*unit
			}
			if f.Type.Kind == column.KindTimestamp || counts(1) || counts(1000) {
				return i, counts(1)
			}
		}
	}
	return -1, false
}

// descends allows for the few records that feeds list out of order.
func descends(v *column.Vector) bool {
	var down, up int
	for i := 1; i < len(v.Ints); i++ {
		if v.Ints[i] < v.Ints[i-1] {
			down++
		} else if v.Ints[i] > v.Ints[i-1] {
			up++
		}
	}
	return down > 4*up && v.Ints[0] > v.Ints[len(v.Ints)-1]
}
