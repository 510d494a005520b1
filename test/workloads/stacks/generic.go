// Two methods of a generic type, whose arguments make their names very long.
package main

type buyer struct {
	BuyerName string `json:"name_of_this_record,omitempty" db:"name_of_this_record"`
	BuyerCity string `json:"city_of_this_record,omitempty" db:"city_of_this_record"`
	BuyerRoad string `json:"road_of_this_record,omitempty" db:"road_of_this_record"`
	BuyerNote string `json:"note_of_this_record,omitempty" db:"note_of_this_record"`
}

type seller struct {
	SellerName string `json:"name_of_this_record,omitempty" db:"name_of_this_record"`
	SellerCity string `json:"city_of_this_record,omitempty" db:"city_of_this_record"`
	SellerRoad string `json:"road_of_this_record,omitempty" db:"road_of_this_record"`
	SellerNote string `json:"note_of_this_record,omitempty" db:"note_of_this_record"`
}

type courier struct {
	CourierName string `json:"name_of_this_record,omitempty" db:"name_of_this_record"`
	CourierCity string `json:"city_of_this_record,omitempty" db:"city_of_this_record"`
	CourierRoad string `json:"road_of_this_record,omitempty" db:"road_of_this_record"`
	CourierNote string `json:"note_of_this_record,omitempty" db:"note_of_this_record"`
}

type ledger[A, B, C any] struct{ sum int }

//go:noinline
func (l *ledger[A, B, C]) credit() {
	for i := 0; i < 1e8; i++ {
		l.sum = l.sum*3 + i
	}
}

//go:noinline
func (l *ledger[A, B, C]) debit() {
	for i := 0; i < 1e8; i++ {
		l.sum = l.sum*5 - i
	}
}

func main() {
	var books ledger[buyer, seller, courier]
	books.credit()
	books.debit()
}
