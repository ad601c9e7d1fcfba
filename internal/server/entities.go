package server

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/headwater-stream/headwater/internal/column"
	"github.com/headwater-stream/headwater/internal/sql/catalog"
	"github.com/headwater-stream/headwater/internal/sql/syntax"
	"github.com/headwater-stream/headwater/internal/task"
)

// entity is a statement's result, in the shape that ksqlDB gives it.
type entity = object

func (s *server) entityOf(cat *catalog.Catalog, o *outcome) (e entity) {
	if o.rows != nil {
		e = answerEntity(cat, o)
	} else {
		e = s.commandEntity(cat, o)
	}
	e["statementText"] = o.Text
	e["warnings"] = each(o.warnings, func(w string) object { return object{"message": w} })
	return e
}

func each[T, U any](items []T, convert func(T) U) []U {
	out := make([]U, len(items))
	for i, item := range items {
		out[i] = convert(item)
	}
	return out
}

// listed is a row of one of the engine's listings.
type listed struct {
	rows *column.Vector
	i    int
}

func (l listed) column(name string) *column.Vector {
	return l.rows.Children[l.rows.Type.FieldIndex(name)]
}
func (l listed) text(name string) string { return l.column(name).Text(l.i) }

// object returns the row with its columns' names in lower case.
func (l listed) object() object {
	o := object{}
	for c, f := range l.rows.Type.Fields {
		o[strings.ToLower(f.Name)] = jsontext.Value(valueEncoder.Append(nil, l.rows.Children[c], l.i))
	}
	return o
}

func answerEntity(cat *catalog.Catalog, o *outcome) entity {
	rows := make([]listed, o.rows.Len)
	for i := range rows {
		rows[i] = listed{o.rows, i}
	}
	switch o.Action + " " + o.Object {
	case "EXPLAIN QUERY":
		return entity{"@type": "queryDescription", "queryDescription": explanation(cat, o, rows)}
	case "DESCRIBE ":
		r := cat.Relations[o.Name]
		if r == nil {
			return entity{"@type": "description", "description": each(rows, listed.object)} // Of a sink.
		}
		return entity{"@type": "sourceDescription", "sourceDescription": describeSource(cat, r)}
	case "DESCRIBE STREAM", "DESCRIBE TABLE":
		return describeSources(cat, rows)
	case "DESCRIBE FUNCTION":
		return entity{"@type": "describe_function", "name": o.Name, "functions": each(rows, listed.object)}
	}
	return listingEntity(cat, o, rows)
}

func listingEntity(cat *catalog.Catalog, o *outcome, rows []listed) entity {
	name := strings.ReplaceAll(strings.ToLower(o.Object), " ", "_")
	switch syntax.Listing(o.Object) {
	case syntax.ListStreams, syntax.ListTables:
		if o.Extended {
			return describeSources(cat, rows)
		}
		return entity{"@type": name, name: each(rows, func(l listed) object {
			return object{
				"type": strings.TrimSuffix(o.Object, "S"), "name": l.text("NAME"), "topic": l.text("TOPIC"),
				"keyFormat": l.text("KEY_FORMAT"), "valueFormat": l.text("VALUE_FORMAT"), "isWindowed": l.column("WINDOWED").Bools[l.i],
			}
		})}
	case syntax.ListQueries:
		rows = slices.DeleteFunc(rows, func(l listed) bool { return cat.Queries[l.text("ID")] == nil })
		if o.Extended {
			return entity{"@type": "query_descriptions", "queryDescriptions": each(rows, func(l listed) object {
				return describeQuery(cat.Queries[l.text("ID")], task.State(l.text("STATE")))
			})}
		}
		return entity{"@type": name, name: each(rows, func(l listed) object { return summarize(cat.Queries[l.text("ID")], task.State(l.text("STATE"))) })}
	case syntax.ListTopics, syntax.ListAllTopics:
		return entity{"@type": "kafka_topics", "topics": each(rows, func(l listed) object {
			return object{"name": l.text("NAME"), "replicaInfo": slices.Repeat([]int{1}, int(l.column("PARTITIONS").Ints[l.i]))}
		})}
	case syntax.ListProperties:
		return entity{"@type": name, "overwrittenProperties": []string{}, "defaultProperties": []string{}, name: each(rows, func(l listed) object {
			return object{"name": l.text("NAME"), "scope": "KSQL", "value": l.text("VALUE")}
		})}
	case syntax.ListTypes:
		types := object{}
		for name, t := range cat.Types {
			types[name] = describeType(t)
		}
		return entity{"@type": "type_list", "types": types}
	case syntax.ListFunctions:
		return entity{"@type": "function_names", name: each(rows, func(l listed) object {
			return object{"name": l.text("NAME"), "type": strings.ToUpper(l.text("KIND")), "category": l.text("CATEGORY")}
		})}
	case syntax.ListConnectors, syntax.ListSourceConnectors, syntax.ListSinkConnectors:
		return entity{"@type": "connector_list", "connectors": []object{}}
	}
	return entity{"@type": name, name: each(rows, listed.object)}
}

func describeSources(cat *catalog.Catalog, rows []listed) entity {
	descriptions := []object{}
	for _, l := range rows {
		if r := cat.Relations[l.text("NAME")]; r != nil {
			descriptions = append(descriptions, describeSource(cat, r))
		}
	}
	return entity{"@type": "source_descriptions", "sourceDescriptions": descriptions}
}

func describeSource(cat *catalog.Catalog, r *catalog.Relation) object {
	summary := func(q *catalog.Query) object { return summarize(q, task.Running) }
	d := object{
		"name": r.Name, "type": r.Kind, "fields": describeColumns(r), "windowType": nil, "keyFormat": r.KeyFormat.Name, "valueFormat": r.ValueFormat.Name,
		"topic": r.Topic, "partitions": r.Partitions, "replication": max(1, r.Replicas), "timestamp": r.Timestamp.Column, "statement": r.Statement,
		"readQueries": each(cat.Readers(r.Name), summary), "writeQueries": each(cat.Writers(r.Topic), summary),
	}
	if r.Window != nil {
		d["windowType"] = r.Window.Kind
	}
	return d
}

func describeColumns(r *catalog.Relation) []object {
	return each(r.Columns, func(c catalog.Column) object {
		field := describeField(column.Field{Name: c.Name, Type: c.Type})
		switch c.Role {
		case catalog.RoleKey:
			field["type"] = "KEY"
		case catalog.RoleHeader, catalog.RoleHeaders:
			field["type"] = "HEADER"
		}
		return field
	})
}

func describeField(f column.Field) object {
	return object{"name": f.Name, "schema": describeType(f.Type)}
}

func describeType(t *column.Type) object {
	schema := object{"type": t.Kind.String(), "fields": nil, "memberSchema": nil}
	switch t.Kind {
	case column.KindStruct:
		schema["fields"] = each(t.Fields, describeField)
	case column.KindArray, column.KindMap:
		schema["memberSchema"] = describeType(t.Elem)
	case column.KindDecimal:
		schema["parameters"] = object{"precision": t.Precision, "scale": t.Scale}
	}
	return schema
}

// summarize counts a query that nobody runs as running, since it catches up whenever it is asked.
func summarize(q *catalog.Query, state task.State) object {
	shown := "RUNNING"
	if q.Paused || q.Retired {
		shown = "PAUSED"
	} else if state == task.Failed || state == task.Retrying {
		shown = "ERROR"
	}
	return object{
		"id": q.ID, "queryString": q.Statement, "sinks": []string{q.Output.Name}, "sinkKafkaTopics": []string{q.Output.Topic},
		"queryType": "PERSISTENT", "state": shown, "statusCount": object{shown: 1},
	}
}

func describeQuery(q *catalog.Query, state task.State) object {
	d := summarize(q, state)
	d["statementText"], d["fields"], d["executionPlan"] = q.Statement, describeColumns(q.Output), ""
	d["sources"] = each(slices.Concat(q.Inputs, q.Lookups), func(r *catalog.Relation) string { return r.Name })
	return d
}

func explanation(cat *catalog.Catalog, o *outcome, plan []listed) object {
	d := object{"statementText": strings.TrimSpace(o.Text[min(len(o.Text), len("EXPLAIN")):]), "fields": []object{}, "sources": o.Reads, "sinks": []string{}}
	if o.Row != nil {
		d["fields"] = each(o.Row.Fields, describeField)
	}
	for _, q := range cat.Queries {
		if strings.EqualFold(q.ID, o.Name) || q.Name() == o.Name {
			d = describeQuery(q, task.Running)
		}
	}
	d["executionPlan"] = strings.Join(each(plan, func(l listed) string { return fmt.Sprintln(l.text("PLAN")) }), "")
	return d
}
