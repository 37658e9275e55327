package schemes

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"time"
)

// Override changes the members of a preset that a user's JSON names. It refuses
// unknown ones, another name, and a change to or from verifying nothing.
func (s *Scheme) Override(data []byte) error {
	provider := s.Name
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	switch err := decoder.Decode(s); {
	case err != nil:
		return err
	case !json.Valid(data):
		return json.Unmarshal(data, s) // names what follows the object
	case s.Name != provider:
		return badField("name", "cannot differ from the provider")
	case strings.EqualFold(s.Algorithm, algorithmNone) != (provider == algorithmNone):
		return badField("algorithm", "is none with the provider none, which accepts every request, and with no other")
	}
	return nil
}

// Overrides returns the JSON that, decoded over the preset of the same name,
// gives s. It is nil if s is that preset.
func (s Scheme) Overrides() json.RawMessage {
	preset, _ := Lookup(s.Name)
	preset.Name = s.Name
	return difference(reflect.ValueOf(preset), reflect.ValueOf(s))
}

func difference(from, to reflect.Value) json.RawMessage {
	value := to.Interface()
	if reflect.DeepEqual(from.Interface(), value) {
		return nil
	}
	if tolerance, ok := value.(time.Duration); ok {
		return toleranceJSON(tolerance)
	}
	if to.Kind() == reflect.Struct {
		members := map[string]json.RawMessage{}
		for field, member := range to.Fields() {
			if changed := difference(from.FieldByIndex(field.Index), member); changed != nil {
				name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
				members[name] = changed
			}
		}
		value = members
	}
	data, _ := json.Marshal(value) // text, numbers and lists of text always encode
	return data
}
