// Package wire decodes CRI replies so that an unchanged node costs almost
// nothing to list.
//
// A [List] is the gRPC codec of one list call. It walks the reply in gRPC's own
// buffers, takes each item's id and fingerprint, and asks a [Cache] for the item
// that it decoded last time. Only a new or changed item goes to the generated
// decoder, so this package never builds a message itself. What it has
// decoded then shares its equal parts with other items and statuses.
package wire
