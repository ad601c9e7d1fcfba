package sink

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/store"
	"github.com/headwater-stream/headwater/internal/task"
)

// placesTable lies beside a sink's table, with a row for each sink and table.
//
//	id          a hash of Spec.ID and the table's name
//	sink        the sink's name, for people
//	table_name  in lower case
//	owner       a random text that only the attempt which last resumed knows
//	place       a placeRow as JSON
//
// Resuming changes the owner and reads the place in one transaction. That waits for
// the row's lock, so it sees the outcome of any commit that was uncertain. Each write
// first locks the row where the owner is still its own, and else rolls back.
const placesTable = "headwater_sinks"

var placesRow = column.Struct(
	column.Field{Name: "id", Type: column.String}, column.Field{Name: "sink", Type: column.String}, column.Field{Name: "table_name", Type: column.String},
	column.Field{Name: "owner", Type: column.String}, column.Field{Name: "place", Type: column.String})

type placeRow struct {
	Place
	Created bool `json:"created,omitzero"` // The sink made the table.
}

var errFenced = errors.New("another process has taken the sink over, or its row in " + placesTable + " is gone")

// takeOver starts a transaction in which the attempt owns the place, and returns
// that. It is nil if the sink has not written to this table.
func (t *databaseTarget) takeOver(s *session) (*placeRow, error) {
	t.id, t.owner = fmt.Sprintf("%x", store.NewID([]byte(t.ID+t.folded()))), rand.Text()
	// In MySQL, an UPDATE that found no row would lock out other sinks that start now.
	found, err := s.any(t.sqlf("SELECT 1 FROM %s WHERE id = %s", t.places), t.id)
	if err != nil {
		return nil, err
	}
	if err := s.exec(t.server.Begin...); err != nil {
		return nil, err
	}
	if !found {
		_, err = s.change(t.sqlf("INSERT INTO %s (id, sink, table_name, owner, place) VALUES (%s, %s, %s, %s, '')", t.places), t.id, t.Name, t.folded(), t.owner)
		return nil, err
	}
	if _, err := s.change(t.sqlf("UPDATE %s SET owner = %s WHERE id = %s", t.places), t.owner, t.id); err != nil {
		return nil, err
	}
	var text []byte
	if err := s.conn.QueryRowContext(s.ctx, t.sqlf("SELECT place FROM %s WHERE id = %s", t.places), t.id).Scan(&text); err != nil {
		return nil, err
	}
	row := &placeRow{}
	if err := json.Unmarshal(text, row); err != nil || row.Version != placeVersion {
		return nil, task.Permanent(fmt.Errorf("the row %s of %s is damaged, or was written by a newer Headwater", t.id, placesTable))
	}
	return row, nil
}

func (t *databaseTarget) folded() string { return strings.ToLower(t.name.Name) }

// renew locks the place in the open transaction, unless the attempt is no longer its
// owner. The owner's text changes, since MySQL counts a row only if it does.
func (t *databaseTarget) renew(s *session) error {
	next := rand.Text()
	owned, err := s.change(t.sqlf("UPDATE %s SET owner = %s WHERE id = %s AND owner = %s", t.places), next, t.id, t.owner)
	if t.owner = next; err == nil && !owned {
		return errFenced
	}
	return err
}

// commit sets the place that the open transaction has locked, and ends that.
func (t *databaseTarget) commit(s *session, place Place) error {
	text, err := json.Marshal(placeRow{place, t.created})
	if err != nil {
		return err
	}
	if _, err := s.change(t.sqlf("UPDATE %s SET place = %s WHERE id = %s", t.places), string(text), t.id); err != nil {
		return err
	}
	return s.exec("COMMIT")
}

// choosePlace decides where to go on, given the place that the database has, if any.
// table is nil if it is missing.
func (t *databaseTarget) choosePlace(s *session, r Resumption, found *placeRow, table *Table) (Place, error) {
	t.created = table == nil || found != nil && found.Created
	switch {
	case r.Moved && table == nil, table == nil && r.Saved.Serial == 0:
		return r.Saved, nil
	case table == nil:
		t.Logger.Info(fmt.Sprintf("the table %s is missing, so it is made and filled from the start", t.name.Name))
		return r.Afresh, nil
	case r.Moved, found != nil && found.sameCommit(r.Saved):
		return r.Saved, nil
	case found != nil && found.Edition == t.Edition:
		// It is ahead after a crash, and behind if the database has lost commits.
		return found.Place, nil
	}

	start, where := r.Afresh, "the table "+table.Name
	if r.Saved.Serial == 0 {
		start = r.Saved
	}
	if filled, err := s.any(t.sqlf("SELECT 1 FROM %s", table.TableName)); err != nil || !filled {
		return start, err
	}
	shared, err := s.any(t.sqlf("SELECT 1 FROM %s WHERE table_name = %s AND id <> %s", t.places), t.folded(), t.id)
	switch {
	case err != nil:
		return start, err
	case found != nil && found.Written == 0: // None of the rows is this sink's.
	case found != nil && t.Table && t.created && !shared:
		// The table is the sink's copy of the input, and new results may lack old keys.
		return start, s.exec(t.sqlf("DELETE FROM %s", table.TableName))
	case found != nil && t.Table:
		return start, t.undecided(where + " has rows from before the rebuild, whose keys " + t.Input + " may no longer have")
	case found != nil:
		return start, t.Outdated(where)
	case t.Table && len(t.Key) == 0:
		return start, t.undecided(fmt.Sprintf("%s has rows, which the one row of %s would replace", where, t.Input))
	case t.Table: // Writing a key again does no harm.
	case r.Saved.Written > 0:
		return start, t.undecided(fmt.Sprintf("%s has rows, and %s does not say whether they are those that the sink wrote before", where, placesTable))
	case shared:
		t.Logger.Warn(fmt.Sprintf("%s has rows from another sink, or from an earlier data directory; those of %s are added to them, even if they are the same", where, t.Input))
	}
	return start, nil
}
